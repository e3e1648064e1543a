import { readdir, readFile, stat, writeFile } from 'node:fs/promises';
import { startEtcd } from 'annals/testing';
import { describe, expect } from 'vitest';
import { jsonLines, linesOf, mirrored, object, openPlace, test } from './support.ts';

describe.concurrent('diff and restore', () => {
  test('show the same changes, and only restore makes them', async ({ place: { annals, registry } }) => {
    await registry.put('test/a', { n: 1, same: true });
    const { rev } = await registry.put('test/b', 'gone');
    await registry.put('test/a', { n: 2, same: true });
    await registry.delete('test/b');
    await registry.put('test/c', [1]);

    const shown = ['~ test/a', '    - n: 1', '    + n: 2', '- test/b', '    - "gone"', '+ test/c', '    + [1]'];
    expect(linesOf((await annals(`diff test --from ${rev}`)).stdout)).toEqual(shown);
    const coloured = await annals(`diff test --from ${rev} --color always --exit-code`);
    expect(coloured).toMatchObject({ code: 1, stdout: expect.stringContaining('\u001B[31m    - n: 1\u001B[39m') });
    const { changes } = JSON.parse((await annals(`diff test/a --from ${rev} -o json`)).stdout);
    expect(changes).toMatchObject([{ type: 'changed', patch: [{ op: 'replace', path: '/n', value: 2 }] }]);

    expect((await annals(`restore test --to ${rev} --dry-run`)).stdout).toContain('    - n: 2\n    + n: 1\n+ test/b');
    expect((await annals(['restore', '', '--to', `${rev}`])).code).toBe(2);
    expect((await annals(`restore sts --to ${rev}`)).code).toBe(2);
    expect(await registry.get('test/b')).toBeUndefined();
    expect((await annals(`restore test --to ${rev} --reason undo`)).stderr).toContain('1 added, 1 removed, 1 changed');
    expect(await registry.get('test/b')).toMatchObject({ value: 'gone', actor: 'admin', reason: 'undo' });
    expect(await annals(`diff test --from ${rev} --exit-code`)).toMatchObject({ code: 0, stdout: '' });
  });

  test('a mirrored record is refused with a command that works', async ({ place: { annals, registry } }) => {
    const { rev } = await registry.put('config/shop/a', object('ConfigMap', 'a', { data: { v: 'old' } }), mirrored());
    await registry.put('config/shop/a', object('ConfigMap', 'a', { data: { v: 'new' } }), mirrored());
    const { code, stderr } = await annals(`restore cm/a -n shop --to ${rev}`);
    expect(code).toBe(4);
    expect(stderr).toContain(`restore cm/a -n shop --to ${rev} --apply\n`);
    expect((await annals(/annals (.*) \| kubectl apply -f -/.exec(stderr)![1]!)).stdout).toContain('v: old');
  });
});

describe.concurrent('export and import', () => {
  test('carry state and history, by file or pipe', async ({ place: { annals, registry, file, prefix } }) => {
    await registry.put('test/a', 1);
    await registry.put('test/a', 2);
    const { cursor } = JSON.parse((await annals(['export', file('all.jsonl'), '-o', 'json'])).stdout);
    expect((await stat(file('all.jsonl'))).mode & 0o077).toBe(0);
    const imported = await annals(['import', file('all.jsonl'), '--prefix', `${prefix}-file`]);
    expect(imported.stdout).toMatch(/^Imported 1 record and 2 changes/);
    await annals(`import - --prefix ${prefix}-pipe`, { input: (await annals('export -')).stdout });
    const history = async (of: string) =>
      jsonLines((await annals(`history -o jsonl --prefix ${of}`)).stdout).map(({ rev, value }) => ({ rev, value }));
    const original = await history(prefix);
    expect([await history(`${prefix}-file`), await history(`${prefix}-pipe`)]).toEqual([original, original]);

    await registry.put('test/b', 1);
    expect((await annals(['export', '-', '--after', cursor])).stderr).toContain('1 change,');
  });

  test('lose nothing when they fail', async ({ place: { annals, registry, file, prefix } }) => {
    await registry.put('test/a', 1);
    await annals(['export', file('all.jsonl')]);
    const whole = await readFile(file('all.jsonl'), 'utf8');
    expect((await annals(['export', file('all.jsonl'), '--after', 'nonsense'])).code).toBe(2);
    expect((await annals(['export', file('no/such.jsonl')])).code).toBe(2);
    expect(await readdir(file(''))).toEqual(['all.jsonl']);
    expect(await readFile(file('all.jsonl'), 'utf8')).toBe(whole);

    await registry.put('test/a', 2);
    expect((await annals(['import', file('all.jsonl')])).code).toBe(4);
    await writeFile(file('cut.jsonl'), whole.slice(0, -30));
    expect((await annals(['import', file('cut.jsonl'), '--prefix', `${prefix}-cut`])).code).toBe(2);
    expect((await annals(`list --prefix ${prefix}-cut -o name`)).stdout).toBe('');
  });
});

test.concurrent('verify names damage, and mends it', async ({ etcd, place: { annals, registry, prefix } }) => {
  await registry.put('test/a', 1);
  await registry.journal.flush();
  expect(await annals('verify')).toMatchObject({ code: 0, stdout: expect.stringContaining('no problems') });
  const keys = linesOf(await etcd.etcdctl('get', `${prefix}/`, '--prefix', '--keys-only'));
  await etcd.etcdctl(
    'put',
    keys.find((key) => key.includes('/segment'))!,
    'damaged',
  );
  expect(await annals('verify')).toMatchObject({ code: 1, stdout: expect.stringMatching(/^segment /m) });
  expect(await annals('verify --repair')).toMatchObject({ code: 0, stdout: expect.stringContaining('Repaired:') });
  expect(JSON.parse((await annals('verify -o json')).stdout).ok).toBe(true);
});

test.concurrent('status shows the journal, a dead mirror and lag', async ({ place: { annals, registry } }) => {
  const consumer = await registry.consume('audit', 'test', () => {});
  await consumer.stop();
  await registry.put('test/a', 1);
  await registry.journal.flush();
  await registry.notes.set('mirror/state/pod', { state: 'synced', since: '2026-01-02T03:04:05Z' });
  const { code, stdout } = await annals('status');
  expect(code).toBe(0);
  expect(stdout).toMatch(/^Journal +1 change sealed/m);
  expect(stdout).toMatch(/^etcd .* of its 2 GiB quota/m);
  expect(stdout).toMatch(/^pod +0 +stale +2026-01-02 03:04:05 UTC: the mirror is not running/m);
  expect(stdout).toMatch(/^audit +consumer +test +- +1 event/m);
  const strict = await annals('status -o json --require-fresh');
  expect([strict.code, JSON.parse(strict.stdout).consumers.length]).toEqual([5, 1]);
});

test.concurrent("compact ends etcd's history and keeps the registry's", async () => {
  await using etcd = await startEtcd();
  await using place = await openPlace(etcd.endpoints);
  const { rev } = await place.registry.put('test/a', 1);
  await place.registry.put('test/a', 2);
  expect((await place.annals('compact')).stdout).toMatch(/^Compacted etcd to revision \d+, and defragmented 1 member/);
  await expect(etcd.etcdctl('get', 'any', `--rev=${rev}`)).rejects.toThrow(/compacted/);
  expect(JSON.parse((await place.annals(`get test/a --rev ${rev} -o json`)).stdout).value).toBe(1);
});
