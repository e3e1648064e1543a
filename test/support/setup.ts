// The imported `expect.poll` looks for "the current test", which among concurrent tests there only sometimes is. This
// makes that mistake fail every time.
import { beforeEach, expect } from 'vitest';

const { poll } = expect;
let concurrent = false;

beforeEach(({ task }) => {
  concurrent = task.concurrent === true;
});

expect.poll = (...args) => {
  if (concurrent) throw new Error("In a concurrent test, take `expect` from the test's context to poll.");
  return poll(...args);
};
