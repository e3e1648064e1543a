import { mkdir } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import type { TestProject } from 'vitest/node';
import { temporaryDirectory } from '../../src/local/system/directory.ts';

declare module 'vitest' {
  interface ProvidedContext {
    /** A directory of this run's own. It lies inside the project, so that what is built there finds its packages. */
    runDirectory: string;
  }
}

export default async function setUp(project: TestProject) {
  const parent = fileURLToPath(new URL('../../.annals/', import.meta.url));
  await mkdir(parent, { recursive: true });
  const directory = await temporaryDirectory(`${parent}test-run-`);
  project.provide('runDirectory', directory.path);
  return () => directory.release();
}
