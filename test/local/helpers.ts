import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test as base } from 'vitest';
import { run } from '../../src/local/system/run.ts';

/** Tests with a directory of their own. */
export const test = base.extend<{ directory: string }>({
  // oxlint-disable-next-line no-empty-pattern -- vitest reads a fixture's dependencies from this pattern
  directory: async ({}, use) => {
    const directory = await mkdtemp(join(tmpdir(), 'annals test-'));
    await use(directory);
    await rm(directory, { recursive: true, force: true });
  },
});

/** For tests of child processes as such, which have nothing to say about containers. */
export const inContainers = process.env.ANNALS_TEST_CONTAINERS === '1';

/** The command lines of the live processes that mention `text`. */
export async function processesMentioning(text: string) {
  const listing = await run('ps', ['-A', '-ww', '-o', 'args=']);
  return listing.split('\n').filter((line) => line.includes(text));
}
