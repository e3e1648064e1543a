import { expect, test } from 'vitest';
import { typeCheck } from '../support/type-check.ts';

test('types flow from a key, and a wrong number of segments or a wrong value does not compile', async () => {
  expect(await typeCheck(['--project', 'test/keys/types'])).toContain('usage.ts');
});
