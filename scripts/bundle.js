import { chmod } from 'node:fs/promises';
import { join } from 'node:path';
import { build, stop } from 'esbuild';
import { root } from './project.js';

/** Bundles the command line as `outdir`/annals.js. What it imports dynamically goes into chunks loaded on demand. */
export async function bundleCli(outdir) {
  await build({
    absWorkingDir: root,
    entryPoints: { annals: 'src/cli/main.ts' },
    outdir,
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'node20.20',
    packages: 'external',
    // Errors take their `name` from their class.
    keepNames: true,
    logLevel: 'silent',
  });
  // Otherwise esbuild's own process stays for as long as ours, which may go on to be `annals dev`.
  await stop();
  await chmod(join(outdir, 'annals.js'), 0o755);
}

/** Builds the dashboard's page into `outDir`. */
export async function bundleDashboard(outDir) {
  const vite = await import('vite');
  const source = join(root, 'src/dashboard');
  await vite.build({
    root: source,
    configFile: join(source, 'vite.config.ts'),
    logLevel: 'warn',
    build: { outDir, emptyOutDir: true },
  });
}
