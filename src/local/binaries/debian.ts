import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { run } from '../system/run.ts';

/** Debian 12 has promtool in the package `prometheus`, and later releases in a package of its own. */
const PACKAGES = '?or(?exact-name(promtool),?exact-name(prometheus))';

/** Unpacks promtool from the machine's own apt sources, without root. Returns the directories with its programs. */
export async function installPromtoolFromDebian(
  aptGet: string,
  { scratch, signal }: { scratch: string; signal?: AbortSignal },
): Promise<string[]> {
  await run(aptGet, ['download', '--quiet', PACKAGES], { cwd: scratch, signal });
  for (const name of await readdir(scratch)) {
    if (name.endsWith('.deb')) await run('dpkg-deb', ['--extract', name, 'files'], { cwd: scratch, signal });
  }
  return [join(scratch, 'files/usr/bin')];
}
