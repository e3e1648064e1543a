import { AsyncLocalStorage } from 'node:async_hooks';
import type { TestContext } from 'vitest';

/** The test on whose behalf code is running, even among concurrent tests. Empty in `beforeAll`. */
export const currentTest = new AsyncLocalStorage<TestContext>();

/** Ends the current test as skipped, because `what` needs a server that is a local process. */
export function skipForWantOf(what: string): never {
  const note = `${what} needs local processes, and ANNALS_TEST_CONTAINERS is set`;
  currentTest.getStore()?.skip(note);
  throw new Error(note);
}
