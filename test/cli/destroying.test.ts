import { expect } from 'vitest';
import { cellsOf, object, test } from './support.ts';

test.concurrent('no command destroys what an unset variable would choose', async ({ place: { annals, registry } }) => {
  await registry.put('test/a', 1);
  const { rev } = await registry.put('test/a', 2);
  for (const args of [
    ['delete', '-r', 'test/'],
    ['delete', '-r', 'test', '--where', ' '],
    ['delete', '-r', 'test', '--where', 'owner!='],
    ['restore', 'test/', '--to', '1'],
    ['restore', '-n', '', '--to', '1'],
    ['purge'],
    ['purge', ''],
    ['purge', 'test', '-l', ''],
    ['purge', 'test', '--containing', '-'],
  ]) {
    expect({ args, code: (await annals(args)).code }).toEqual({ args, code: 2 });
  }
  expect((await registry.diff('test', { from: rev - 1 })).changes).toMatchObject([{ before: 1, after: 2 }]);
});

test.concurrent('purge finds a password wherever a namespace held it', async ({ place: { annals, registry } }) => {
  const password = 'a"b&c';
  const spec = { containers: [{ name: 'web', args: [`--password=${password}`] }] };
  const annotations = { applied: JSON.stringify({ password }).replace('&', '\\u0026') };
  await registry.put('pod/shop/-/web/one', object('Pod', 'one', { spec }));
  await registry.delete('pod/shop/-/web/one');
  await registry.put('config/shop/web', { metadata: { name: 'web', annotations } });
  await registry.put('config/shop/web', { metadata: { name: 'web' } });
  const purge = (flags: string) => annals(`purge -n shop --containing - ${flags}`, { input: ` ${password} \r\n\r\n` });

  expect(cellsOf((await purge('--dry-run')).stdout)).toEqual([
    ['KEY', 'PAST VALUES', 'CURRENT VALUE'],
    ['config/shop/web', '1', '-'],
    ['pod/shop/-/web/one', '1', '-'],
    ['A dry run, so nothing was removed. It would purge 2 past values of 2 records.'],
  ]);
  expect(JSON.parse((await purge('-o json')).stdout)).toMatchObject({ purged: 2, dryRun: false });
  const history = await annals('history -n shop -o jsonl');
  expect(history).toMatchObject({ code: 0, stdout: expect.stringContaining('config/shop/web') });
  expect(history.stdout).not.toContain('password');
  expect((await purge('--dry-run')).stderr).toContain('No value of -n shop matches');
});
