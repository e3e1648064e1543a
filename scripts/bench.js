// Compiles bench/ ahead of the run, so that no loader is in the measured processes, and runs it against dist.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { root } from './project.js';

const outdir = join(root, '.annals/bench');
const sources = readdirSync(join(root, 'bench')).filter((name) => name.endsWith('.ts'));
await build({
  entryPoints: sources.map((name) => join(root, 'bench', name)),
  outdir,
  bundle: true,
  packages: 'external',
  platform: 'node',
  format: 'esm',
  target: 'node20',
  tsconfigRaw: {},
});
const { status } = spawnSync(process.execPath, [join(outdir, 'main.js'), ...process.argv.slice(2)], {
  cwd: root,
  stdio: 'inherit',
});
process.exitCode = status ?? 1;
