import { mkdir } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import type { TestProject } from 'vitest/node';
import { bundleWorkers } from '../../scripts/bundle.js';
import { messageOf } from '../../src/errors/index.ts';
import { findProgram } from '../../src/local/binaries/find.ts';
import { PROGRAMS } from '../../src/local/binaries/programs.ts';
import { temporaryDirectory } from '../../src/local/system/directory.ts';

declare module 'vitest' {
  interface ProvidedContext {
    /** A directory of this run's own. It lies inside the project, so that what is built there finds its packages. */
    runDirectory: string;
  }
}

export default async function setUp(project: TestProject) {
  if (process.env.ANNALS_TEST_CONTAINERS !== '1') await installServers();
  // Node cannot start a thread or a process from TypeScript, so tests of the source need these two built.
  await bundleWorkers(fileURLToPath(new URL('../../dist', import.meta.url)));
  const parent = fileURLToPath(new URL('../../.annals/', import.meta.url));
  await mkdir(parent, { recursive: true });
  const directory = await temporaryDirectory(`${parent}test-run-`);
  project.provide('runDirectory', directory.path);
  return () => directory.release();
}

/** Here no test's deadline runs during a download. A failure is left to fail only the tests that need the program. */
async function installServers() {
  for (const program of PROGRAMS) await findProgram(program).catch((error) => console.warn(messageOf(error)));
}
