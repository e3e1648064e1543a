import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

test("the client's types follow from paths and keys", async () => {
  const settings =
    '--ignoreConfig --noEmit --strict --skipLibCheck --allowImportingTsExtensions --module nodenext --types node';
  const tsc = ['node_modules/typescript/bin/tsc', ...settings.split(' '), 'test/client/typed-use.ts'];
  const { stdout } = await promisify(execFile)(process.execPath, tsc).catch((failure) => failure);
  expect(stdout).toBe('');
});
