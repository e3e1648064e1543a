import { expect, test } from 'vitest';
import { typeCheck } from '../support/type-check.ts';

test("the client's types follow from paths and keys", async () => {
  const settings = '--ignoreConfig --strict --skipLibCheck --allowImportingTsExtensions --module nodenext --types node';
  const checked = await typeCheck([...settings.split(' '), 'test/client/typed-use.ts']);
  expect(checked).toContain('typed-use.ts');
});
