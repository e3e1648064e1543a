import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { Child } from '../support/child.ts';

test('types flow from a key, and a wrong number of segments or a wrong value does not compile', async () => {
  const cwd = fileURLToPath(new URL('../..', import.meta.url));
  const args = ['node_modules/typescript/bin/tsc', '--project', 'test/keys/types'];
  expect(await new Child(process.execPath, args, { cwd }).exited).toMatchObject({ stdout: '', code: 0 });
});
