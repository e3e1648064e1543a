import { existsSync } from 'node:fs';
import { copyFile, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { inject } from 'vitest';
import { bundleCli, bundleWorkers } from '../../scripts/bundle.js';
import { waitForLock } from '../../src/local/system/lock.ts';
import { withoutAwsAccount } from './aws.ts';
import { Child, type ChildOptions } from './child.ts';

const root = fileURLToPath(new URL('../..', import.meta.url));
const tsx = pathToFileURL(createRequire(import.meta.url).resolve('tsx')).href;

/** Runs `annals ARGS` to its end. */
export async function run(args: readonly string[], options: ChildOptions = {}) {
  return (await start(args, { input: '', ...options })).exited;
}

/** Starts `annals ARGS`, for commands that keep running. */
export async function start(args: readonly string[], options: ChildOptions = {}) {
  return new Child(process.execPath, [await cliPath(), ...args], isolated(options));
}

/** Runs a TypeScript file, in which `annals` means the source, to its end. */
export function runScript(script: string | URL, args: readonly string[] = [], options: ChildOptions = {}) {
  return startScript(script, args, { input: '', ...options }).exited;
}

/** Starts a TypeScript file, in which `annals` means the source. A relative path starts at the project's root. */
export function startScript(script: string | URL, args: readonly string[] = [], options: ChildOptions = {}) {
  const path = fileURLToPath(typeof script === 'string' ? new URL(script, pathToFileURL(root)) : script);
  const env = { TSX_TSCONFIG_PATH: join(root, 'test/tsconfig.json'), ...options.env };
  return new Child(process.execPath, ['--import', tsx, path, ...args], isolated({ ...options, env }));
}

/** The path of the `annals` program, built by the first test of a run that asks for it, in a package's layout. */
export async function cliPath() {
  const directory = inject('runDirectory');
  const built = join(directory, 'built');
  if (!existsSync(built)) {
    const lock = await waitForLock(join(directory, 'lock'));
    try {
      if (!existsSync(built)) {
        await copyFile(join(root, 'package.json'), join(directory, 'package.json'));
        await bundleCli(join(directory, 'dist/bin'));
        await bundleWorkers(join(directory, 'dist'));
        await writeFile(built, '');
      }
    } finally {
      await lock.release();
    }
  }
  return join(directory, 'dist/bin/annals.js');
}

/** Keeps the developer's own registry, cluster, AWS account and `annals dev` out of a child's reach. */
export function isolated(options: ChildOptions): ChildOptions {
  const nowhere = join(inject('runDirectory'), 'nowhere');
  const locatesPrograms =
    /^ANNALS_(ETCD|ETCDCTL|KUBE_.*|KUBECTL|WEED|HELM|PROMTOOL|BIN_DIR|CACHE_DIR|DOWNLOAD_MIRROR)$/;
  const unwanted = Object.keys(process.env).filter(
    (name) => /^(ANNALS_|AWS_|KUBERNETES_SERVICE_|FORCE_COLOR$)/.test(name) && !locatesPrograms.test(name),
  );
  const env = { ...Object.fromEntries(unwanted.map((name) => [name, undefined])), ANNALS_HOME: nowhere };
  return {
    ...options,
    env: { ...env, ...withoutAwsAccount(nowhere), KUBECONFIG: join(nowhere, 'kubeconfig'), ...options.env },
  };
}
