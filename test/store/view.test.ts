import { collection, defineCollection, key } from 'annals';
import { expect, expectTypeOf } from 'vitest';
import { z } from 'zod';
import { notes as mirrorNotes } from '../../src/sync/mirror/notes.ts';
import { startProxy } from '../support/proxy.ts';
import { brief, record, test } from '../support/registry.ts';

const hosts = defineCollection('host', {
  segments: ['name'],
  schema: z.object({ zone: z.string().optional(), roles: z.array(z.string()).default([]) }),
});
const indexes = { zone: (host) => host.zone, role: (host) => host.roles };
const keysOf = (entries) => entries.map((entry) => entry.key);

function changesOf(view) {
  const changes: any[] = [];
  view.changes$.subscribe((change) => changes.push(change));
  return changes;
}

test('holds the state when it resolves, with the entries that get gives', async ({ registry }) => {
  await registry.put(hosts.key('b'), { zone: 'east' }, { reason: 'racked', ttl: 600 });
  await registry.put(hosts.key('a b'), { zone: 'west' });
  using view = await registry.view(hosts);

  expect(view.list()).toEqual((await registry.list(hosts)).items);
  expect(view.get(hosts.key('b'))).toEqual(await registry.get(hosts.key('b')));
  expect(view.get('host/a b')?.key).toBe('host/a~20b');
  expect(view.get('host/c')).toBeUndefined();
  expect([view.size, view.state, view.stale, view.invalid]).toEqual([2, 'live', [], []]);
  expectTypeOf(view.get('host/b')!.value.roles).toEqualTypeOf<string[]>();
  expect(() => view.get('host/b')!.value.roles.push('db')).toThrow(TypeError);
});

test('indexes file a record under none, one or several keys, and follow its changes', async ({ registry }) => {
  await registry.put(hosts.key('b'), { zone: 'east', roles: ['db', 'web', 'db'] });
  using view = await registry.view(hosts, { indexes });
  await registry.put(hosts.key('a'), { zone: 'east', roles: ['web'] });
  await view.caughtUp(await registry.put(hosts.key('c'), {}));
  expect(keysOf(view.by('zone', 'east'))).toEqual(['host/a', 'host/b']);
  expect(keysOf(view.by('role', 'db'))).toEqual(['host/b']);

  await registry.put(hosts.key('b'), { zone: 'west', roles: ['web'] });
  await view.caughtUp(await registry.delete(hosts.key('a')));
  expect(view.by('zone', 'east')).toEqual([]);
  expect(view.by('role', 'db')).toEqual([]);
  expect(view.by('role', 'web')).toEqual([view.get('host/b')]);
  expect(() => view.by('rack' as never, 1)).toThrow(/no index rack/);
});

test('caughtUp waits for a write inside the selection, outside it, or for everything so far', async ({ open }) => {
  const [registry, other] = [await open(), await open()];
  using view = await registry.view(hosts);
  for (let round = 0; round < 30; round++) {
    await view.caughtUp(await other.put(hosts.key('a'), { zone: `z${round}` }));
    expect(view.get('host/a')?.value.zone).toBe(`z${round}`);
  }
  const elsewhere = await other.put('test/elsewhere', 1);
  await view.caughtUp(elsewhere);
  expect(view.rev).toBeGreaterThanOrEqual(elsewhere.rev);

  await other.put(hosts.key('b'), {});
  await other.notes.set('later', 1);
  await view.caughtUp();
  expect(view.size).toBe(2);
});

test('caughtUp gives up at the deadline, on its signal and on close', async ({ open }) => {
  const registry = await open({ timeout: 2000 });
  const view = await registry.view(hosts);
  const never = view.rev + 1e6;
  await expect(view.caughtUp(never)).rejects.toMatchObject({ code: 'TIMEOUT' });
  await expect(view.caughtUp(never, { signal: AbortSignal.timeout(10) })).rejects.toMatchObject({
    name: 'TimeoutError',
  });
  await expect(view.caughtUp(-1)).rejects.toMatchObject({ code: 'INVALID' });
  await view.caughtUp(await registry.put(hosts.key('a'), {}));

  let completed = false;
  view.changes$.subscribe({ complete: () => (completed = true) });
  const waiting = view.caughtUp(never);
  view.close();
  await expect(waiting).rejects.toMatchObject({ code: 'CLOSED' });
  expect([completed, view.state, view.size]).toEqual([true, 'stale', 1]);
});

test('a subscriber never finds half of a transaction', async ({ registry }) => {
  using view = await registry.view(collection.test);
  const sizes: number[] = [];
  view.changes$.subscribe(() => sizes.push(view.size));
  await registry.transaction((tx) => ['a', 'b', 'c'].forEach((name) => tx.put(`test/${name}`, 1)));
  await view.caughtUp();
  expect(sizes).toEqual([3, 3, 3]);
});

test('records enter and leave a view that has a query', async ({ registry }) => {
  await registry.put(hosts.key('a'), { zone: 'east' });
  using view = await registry.view(hosts, { where: 'zone=east' });
  const changes = changesOf(view);
  await registry.put(hosts.key('b'), { zone: 'west' });
  await registry.put(hosts.key('a'), { zone: 'west' });
  await view.caughtUp(await registry.put(hosts.key('b'), { zone: 'east' }));
  expect(brief(changes)).toEqual(['delete host/a', 'create host/b']);
  expect(keysOf(view.list())).toEqual(['host/b']);
});

test('keeps the last valid value of a record that turns invalid, flagged', async ({ registry, etcd, prefix }) => {
  const good = await registry.put(hosts.key('a'), { zone: 'east' });
  await etcd.etcdctl('put', `${prefix}/host/never`, 'not json');
  using view = await registry.view(hosts, { indexes });
  const changes = changesOf(view);
  await etcd.etcdctl('put', `${prefix}/host/a`, '{"zone":5}');
  await view.caughtUp();
  expect(view.by('zone', 'east')).toMatchObject([{ ...good, invalid: { key: 'host/a', code: 'INVALID' } }]);
  expect(keysOf(view.invalid)).toEqual(['host/a', 'host/never']);
  expect(view.get('host/never')).toBeUndefined();

  await registry.put(hosts.key('a'), { zone: 'west' });
  await view.caughtUp(await registry.delete(hosts.key('never')));
  expect(view.get('host/a')?.invalid).toBeUndefined();
  expect(view.invalid).toEqual([]);
  expect(changes).toMatchObject([
    { type: 'invalid', key: 'host/a' },
    { type: 'update', previous: { zone: 'east' }, value: { zone: 'west' } },
  ]);
});

test('a record that an index throws on is flagged, and the view goes on', async ({ registry }) => {
  await registry.put(hosts.key('a'), {});
  using view = await registry.view(hosts, { indexes: { initial: (host) => host.zone!.charAt(0) } });
  await view.caughtUp(await registry.put(hosts.key('b'), { zone: 'east' }));
  expect(view.invalid).toMatchObject([{ key: 'host/a', error: 'the index initial threw on it' }]);
  expect(keysOf(view.by('initial', 'e'))).toEqual(['host/b']);
});

test('after a reset it swaps at once, and emits only the differences', async ({ open, etcd, prefix }) => {
  await using proxy = await startProxy(etcd.endpoints[0]);
  const [registry, writer] = [await open({ endpoints: [proxy.endpoint] }), await open()];
  const many = Array.from({ length: 1200 }, (_, index) => `same-${index}`);
  const names = [...many, 'changed', 'rewritten', 'gone', 'broken'];
  await Promise.all(names.map((name) => writer.put(hosts.key(name), { zone: 'east' })));
  using view = await registry.view(hosts, { indexes });
  const watched = await record(registry.watch(hosts.key('gone'), { initial: true }));
  const changes = changesOf(view);
  const sizes = new Set();
  view.changes$.subscribe(() => sizes.add(view.by('zone', 'east').length));
  await expect.poll(() => brief(watched)).toContain('synced');

  proxy.refuse();
  proxy.cut();
  await expect.poll(() => view.state).toBe('stale');
  await writer.put(hosts.key('changed'), { zone: 'west' });
  const rewritten = await writer.put(hosts.key('rewritten'), { zone: 'east' });
  await writer.delete(hosts.key('gone'));
  await writer.put(hosts.key('new'), {});
  await etcd.etcdctl('put', `${prefix}/host/broken`, '{"zone":5}');
  await writer.journal.trim((await writer.resolve()).rev);
  await etcd.etcdctl('compact', String((await writer.resolve()).rev));
  expect(view.size).toBe(names.length);
  proxy.resume();

  await view.caughtUp((await writer.resolve()).rev);
  expect(brief(changes)).toEqual(['delete host/gone', 'update host/changed', 'create host/new', 'invalid host/broken']);
  expect([...sizes]).toEqual([names.length - 2]);
  expect(view.get('host/rewritten')).toEqual(rewritten);
  expect(view.get('host/broken')).toMatchObject({ value: { zone: 'east' }, invalid: { code: 'INVALID' } });
  await expect.poll(() => view.state).toBe('live');
  await expect.poll(() => brief(watched)).toEqual(['create host/gone', 'synced', 'reset', 'synced']);
});

test('a view that fails after loading stays readable, as stale, and recovers', async ({ registry }) => {
  let broken = false;
  const where = () => {
    if (broken) throw new Error('broken');
    return true;
  };
  await registry.put(hosts.key('a'), {});
  using view = await registry.view(hosts, { where });
  broken = true;
  const write = await registry.put(hosts.key('b'), {});
  await expect.poll(() => view.state).toBe('stale');
  expect(view.size).toBe(1);
  await expect(registry.view(hosts, { where })).rejects.toThrow('broken');
  broken = false;
  await view.caughtUp(write);
  expect([view.state, view.size]).toEqual(['live', 2]);
});

test('names the mirrored collections of its selection that are stale', async ({ registry }) => {
  const since = new Date().toISOString();
  for (const name of ['pod', 'service']) await registry.notes.set(mirrorNotes.state + name, { state: 'synced', since });
  using pods = await registry.view(key.pod('shop', 'web', 'web', 'a'));
  using others = await registry.view(hosts);
  expect(pods.stale).toEqual([{ collection: 'pod', since, reason: 'the mirror is not running' }]);
  expect(others.stale).toEqual([]);

  await using _lead = await registry.notes.campaign(mirrorNotes.lead);
  await registry.notes.set(`${mirrorNotes.state}pod`, { state: 'synced', since });
  await expect.poll(() => pods.stale).toEqual([]);
});

test('refuses a bad selection, query or index', async ({ registry }) => {
  await expect(registry.view('pods')).rejects.toThrow(/Did you mean pod\?/);
  await expect(registry.view(hosts, { labels: 'a in' })).rejects.toMatchObject({ code: 'INVALID' });
  await expect(registry.view(hosts, { indexes: { zone: 'zone' as never } })).rejects.toMatchObject({ code: 'INVALID' });
});
