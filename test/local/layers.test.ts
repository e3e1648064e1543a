import { copyFile, mkdir, mkdtemp, readdir, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join, posix } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { root } from '../../scripts/project.js';
import { Child } from '../support/child.ts';

const PURE = ['text', 'events', 'keys', 'query'];
/** What each folder of src may import of the others, besides the leaves. */
const MAY_IMPORT: Record<string, string[]> = {
  errors: [],
  async: [],
  tls: ['text'],
  text: [],
  events: ['text'],
  keys: ['text'],
  query: ['text', 'keys'],
  kinds: PURE,
  store: [...PURE, 'tls'],
  k8s: ['text', 'query', 'tls'],
  insight: [...PURE, 'kinds', 'store'],
  sync: [...PURE, 'kinds', 'store', 'insight', 'k8s'],
  sql: [...PURE, 'kinds', 'store', 'insight'],
  gateway: [...PURE, 'kinds', 'store', 'insight', 'sql'],
  client: PURE,
  dashboard: [...PURE, 'kinds', 'client'],
  local: ['text', 'query', 'k8s'],
  cli: [...PURE, 'tls', 'kinds', 'store', 'insight', 'k8s', 'sync', 'sql', 'gateway', 'client', 'dashboard', 'local'],
};
const LAYERS = Object.keys(MAY_IMPORT);
const LEAVES = ['errors', 'async'];
const RESTRICTED = 'eslint(no-restricted-imports)';

/** A file to plant, and the rule that must object to it, if any. */
const cases: { file: string; source: string; rule?: string }[] = [];

function plantImport(folder: string, specifier: string, allowed: boolean, kind = '') {
  const source = `import ${kind} { Thing } from '${specifier}';\nexport type Used = typeof Thing;\n`;
  cases.push({ file: `src/${folder}/case-${cases.length}.ts`, source, rule: allowed ? undefined : RESTRICTED });
}

for (const folder of [...LAYERS, 'store/core/etcd', 'local/nested']) {
  const layer = folder.split('/')[0]!;
  const up = '../'.repeat(folder.split('/').length);
  for (const other of LAYERS.filter((name) => name !== layer)) {
    const allowed = (LEAVES.includes(other) && !LEAVES.includes(layer)) || MAY_IMPORT[layer]!.includes(other);
    plantImport(folder, `${up}${other}/index.ts`, allowed);
    plantImport(folder, `${up}${other}/index.ts`, allowed, 'type');
  }
  if (layer !== 'store') {
    plantImport(folder, `${up}store/internal.ts`, MAY_IMPORT[layer]!.includes('store'));
    plantImport(folder, `${up}store/registry.ts`, false);
    plantImport(folder, `${up}store/core/cursor.ts`, false, 'type');
  }
  plantImport(folder, 'etcd3', folder === 'store/core/etcd');
  plantImport(folder, '@grpc/grpc-js', folder === 'store/core/etcd');
  plantImport(folder, '@kubernetes/client-node', layer === 'k8s');
}
for (const pure of [...LEAVES, ...PURE, 'kinds', 'client']) plantImport(pure, 'node:fs', false);
plantImport('client', 'zod', false);

/** The store's folders, from the bottom up. Each may import only those before it, and none the files that wire them. */
const STORE = [
  'core',
  'journal/format',
  'journal/read',
  'journal/seal',
  'journal/retain',
  'journal',
  'requests',
  'archive',
  'records',
  'live',
  'admin',
];
for (const [level, name] of STORE.entries()) {
  for (const folder of name === 'journal' ? [name] : [name, `${name}/nested`]) {
    const from = (file: string) => posix.relative(folder, file).replace(/^(?!\.)/, './');
    for (const [other, target] of STORE.entries())
      plantImport(`store/${folder}`, from(`${target}/${target === 'journal' ? 'keeper' : 'thing'}.ts`), other <= level);
    for (const file of ['index', 'internal', 'registry', 'engine'])
      plantImport(`store/${folder}`, from(`${file}.ts`), false, 'type');
  }
}
cases.push(
  {
    file: 'src/keys/egg.ts',
    source: "import { hen } from './hen.ts';\nexport const egg = (): unknown => hen;",
    rule: 'import(no-cycle)',
  },
  {
    file: 'src/keys/hen.ts',
    source: "import { egg } from './egg.ts';\nexport const hen = (): unknown => egg;",
    rule: 'import(no-cycle)',
  },
  {
    file: 'src/keys/untyped.ts',
    source: 'export function one() { return 1; }',
    rule: 'typescript(explicit-module-boundary-types)',
  },
  {
    file: 'src/store/floating.ts',
    source: 'export function write(put: () => PromiseLike<void>): void { put(); }',
    rule: 'typescript(no-floating-promises)',
  },
);

let project: string;
let diagnostics: { filename: string; code: string }[];

beforeAll(async () => {
  project = await mkdtemp(join(tmpdir(), 'annals-layers-'));
  for (const name of ['.oxlintrc.json', 'tsconfig.json', 'package.json'])
    await copyFile(join(root, name), join(project, name));
  await symlink(join(root, 'node_modules'), join(project, 'node_modules'), 'junction');
  for (const { file, source } of cases) {
    await mkdir(dirname(join(project, file)), { recursive: true });
    await writeFile(join(project, file), source);
  }
  const args = [join(root, 'node_modules/oxlint/bin/oxlint'), '--type-aware', '--format=json', 'src'];
  diagnostics = JSON.parse((await new Child(process.execPath, args, { cwd: project }).exited).stdout).diagnostics;
});
afterAll(() => rm(project, { recursive: true, force: true }));

test('the linter objects to every planted fault, and to no allowed import', () => {
  const outcomes = cases.map(({ file, source }) => {
    const rules = new Set(diagnostics.filter(({ filename }) => filename === file).map(({ code }) => code));
    return { file, source, rule: [...rules].join() || undefined };
  });
  expect(outcomes).toEqual(cases);
});

test('every folder of src is a layer with rules', async () => {
  const entries = await readdir(join(root, 'src'), { withFileTypes: true });
  expect(LAYERS).toEqual(
    expect.arrayContaining(entries.filter((entry) => entry.isDirectory()).map(({ name }) => name)),
  );
});

test('every folder of the store has a place in the order', async () => {
  const foldersIn = async (folder: string) =>
    (await readdir(join(root, 'src/store', folder), { withFileTypes: true }))
      .filter((entry) => entry.isDirectory())
      .map(({ name }) => posix.join(folder, name));
  expect([...(await foldersIn('.')), ...(await foldersIn('journal'))].sort()).toEqual(STORE.toSorted());
});
