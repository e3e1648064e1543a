// Loading modules is most of what a short command costs. These esbuild plugins put the packages that nearly every
// command needs into the bundle, less what they do not use. The library itself is not bundled.
import { readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import protobuf from 'protobufjs';
import { root } from './project.js';

const INLINED = /^(commander|csv-stringify|zod|rxjs|etcd3|protobufjs|@grpc\/grpc-js)(\/|$)/;

/** gRPC's package definition. The message types are made when first used, which reads and writes of records never do. */
const LOADER = `
import protobuf from 'protobufjs/light.js';

export function loadSync(_file, options) {
  let root;
  const typeOf = (name) => (root ??= protobuf.Root.fromJSON(SCHEMA)).lookupType('etcdserverpb.' + name);
  const define = (service, [name, method]) => [name, {
    path: '/etcdserverpb.' + service + '/' + name,
    originalName: name[0].toLowerCase() + name.slice(1),
    requestStream: Boolean(method.requestStream),
    responseStream: Boolean(method.responseStream),
    requestSerialize(request) {
      const type = typeOf(method.requestType);
      return type.encode(type.fromObject(request)).finish();
    },
    responseDeserialize(bytes) {
      const type = typeOf(method.responseType);
      return type.toObject(type.decode(bytes), options);
    },
  }];
  const services = Object.entries(SCHEMA.nested.etcdserverpb.nested).filter(([, { methods }]) => methods);
  return Object.fromEntries(services.map(([service, { methods }]) => [
    'etcdserverpb.' + service,
    Object.fromEntries(Object.entries(methods).map((method) => define(service, method))),
  ]));
}`;

/** Gives etcd3 its protocol as parsed at build time. It would otherwise parse it at each start. */
export const parsedProtocol = {
  name: 'parsed-protocol',
  setup(build) {
    // gRPC needs the real loader only for services that we never start.
    build.onResolve({ filter: /^@grpc\/proto-loader$/ }, ({ path, importer }) =>
      /[\\/]etcd3[\\/]lib[\\/]/.test(importer) ? { path, namespace: 'parsed' } : { path, external: true },
    );
    build.onLoad({ filter: /^/, namespace: 'parsed' }, () => {
      const file = join(root, 'node_modules/etcd3/proto/rpc.proto');
      const schema = JSON.stringify(new protobuf.Root().loadSync(file, { keepCase: true }));
      return { contents: `const SCHEMA = JSON.parse(${JSON.stringify(schema)});${LOADER}`, resolveDir: root };
    });
  },
};

/** Leaves every package but the inlined ones, and what those import, to be loaded from node_modules. */
export const inlinedPackages = {
  name: 'inlined-packages',
  setup(build) {
    // Node would be given the CommonJS build, from which nothing unused can be dropped.
    build.onResolve({ filter: /^rxjs$/ }, () => ({
      path: join(root, 'node_modules/rxjs/dist/esm/index.js'),
      sideEffects: false,
    }));
    build.onResolve({ filter: /^[@a-z]/ }, ({ path, importer, namespace, kind }) => {
      const ours = namespace === 'file' && kind !== 'entry-point' && /\.tsx?$/.test(importer);
      return ours && !INLINED.test(path) ? { path, external: true } : undefined;
    });
  },
};

/** Writes the licence of each package that went into a bundle beside it. */
export async function writeLicences({ inputs }, outdir) {
  const folders = Object.keys(inputs).flatMap((input) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? []);
  const licences = [];
  for (const folder of [...new Set(folders)].sort((a, b) => (a < b ? -1 : 1))) {
    const names = (await readdir(join(root, folder))).filter((name) => /^(licen[cs]e|notice)/i.test(name));
    const texts = await Promise.all(names.map((name) => readFile(join(root, folder, name), 'utf8')));
    licences.push([`# ${folder.split('node_modules/').at(-1)}`, ...texts].join('\n\n'));
  }
  await writeFile(join(outdir, 'LICENCES.txt'), licences.join('\n\n'));
}
