import { join } from 'node:path';
import { beforeEach, expect, inject } from 'vitest';
import { withoutAwsAccount } from './aws.ts';

// No test may use the developer's own AWS account.
for (const name of Object.keys(process.env)) if (name.startsWith('AWS_')) delete process.env[name];
Object.assign(process.env, withoutAwsAccount(join(inject('runDirectory'), 'nowhere')));

// The imported `expect.poll` looks for "the current test", which among concurrent tests there only sometimes is. This
// makes that mistake fail every time.
const { poll } = expect;
let concurrent = false;

beforeEach(({ task }) => {
  concurrent = task.concurrent === true;
});

expect.poll = (...args) => {
  if (concurrent) throw new Error("In a concurrent test, take `expect` from the test's context to poll.");
  return poll(...args);
};
