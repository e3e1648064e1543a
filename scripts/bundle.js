import { chmod } from 'node:fs/promises';
import { join } from 'node:path';
import { build, stop } from 'esbuild';
import { inlinedPackages, parsedProtocol, writeLicences } from './inline.js';
import { root } from './project.js';

/** Bundles the command line as `outdir`/annals.js. What it imports dynamically goes into chunks loaded on demand. */
export async function bundleCli(outdir) {
  const { metafile } = await build({
    absWorkingDir: root,
    entryPoints: { annals: 'src/cli/main.ts' },
    outdir,
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'node20.20',
    plugins: [parsedProtocol, inlinedPackages],
    mainFields: ['module', 'main'],
    // Inlined CommonJS requires Node's own modules, and etcd3 computes a path that is no longer read.
    banner: {
      js: "import{createRequire as __createRequire}from'node:module';const require=__createRequire(import.meta.url);",
    },
    define: { __dirname: '""' },
    minifyWhitespace: true,
    minifySyntax: true,
    metafile: true,
    logLevel: 'silent',
  });
  // Otherwise esbuild's own process stays for as long as ours, which may go on to be `annals dev`.
  await stop();
  await writeLicences(metafile, outdir);
  await chmod(join(outdir, 'annals.js'), 0o755);
}

/** Bundles the thread that writes the archive's files, and the process that runs SQL, where package.json looks for them. */
export async function bundleWorkers(dist) {
  await build({
    absWorkingDir: root,
    entryPoints: { 'archive-worker': 'src/archive-worker.ts', 'sql-engine': 'src/sql/engine/main.ts' },
    outdir: dist,
    bundle: true,
    // The S3 client and DuckDB are chunks of their own, so that each is loaded only when it is needed.
    splitting: true,
    chunkNames: 'workers/[name]-[hash]',
    packages: 'external',
    format: 'esm',
    platform: 'node',
    target: 'node20.20',
    logLevel: 'silent',
  });
  await stop();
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
