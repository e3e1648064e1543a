import { collection, defineCollection, generateKey } from 'annals';
import fc from 'fast-check';
import jsonPatch from 'fast-json-patch';
import { describe, expect } from 'vitest';
import * as z from 'zod';
import { patchBetween } from '../../src/text/patch.ts';
import { brief, collect, compact, test } from '../support/registry.ts';

const values = async (registry, options = {}) =>
  Object.fromEntries((await registry.list('test', options)).items.map((entry) => [entry.key, entry.value]));

describe('diff', () => {
  test('names what was added, removed and changed, field by field, after etcd is compacted', async ({
    registry,
    etcd,
  }) => {
    await registry.put('test/changed', { spec: { replicas: 1, paused: true } });
    await registry.put('test/removed', 1);
    await registry.put('test/reverted', 'a');
    const { rev: from } = await registry.put('test/untouched', 0);
    await registry.put('test/changed', { spec: { replicas: 2 } });
    await registry.put('test/reverted', 'b');
    await registry.put('test/reverted', 'a');
    await registry.put('test/fleeting', 1);
    await registry.delete('test/fleeting');
    await registry.delete('test/removed');
    const { rev: to } = await registry.put('test/added', null);
    await registry.put('test/later', 1);
    await compact(etcd);

    const diff = await registry.diff(collection.test, { from, to });
    expect(diff).toMatchObject({ from, to, invalid: [], gaps: [] });
    expect(diff.changes).toEqual([
      { type: 'added', key: 'test/added', after: null, patch: [{ op: 'add', path: '', value: null }] },
      {
        type: 'changed',
        key: 'test/changed',
        before: { spec: { replicas: 1, paused: true } },
        after: { spec: { replicas: 2 } },
        patch: [
          { op: 'remove', path: '/spec/paused' },
          { op: 'replace', path: '/spec/replicas', value: 2 },
        ],
      },
      { type: 'removed', key: 'test/removed', before: 1, patch: [{ op: 'remove', path: '' }] },
    ]);
    const backwards = await registry.diff('test', { from: to, to: from });
    expect(brief(backwards.changes)).toEqual(['removed test/added', 'changed test/changed', 'added test/removed']);
    expect(brief((await registry.diff('test', { from: to })).changes)).toEqual(['added test/later']);
    const narrowed = await registry.diff('test', { from, where: 'spec.replicas=2' });
    expect(brief(narrowed.changes)).toEqual(['added test/changed']);
  });

  test('takes times, flags encrypted values, and names what it cannot read', async ({ open }) => {
    const registry = await open({ keyring: generateKey() });
    const from = new Date(Date.now() - 1);
    await registry.put('test/a', 'hidden', { encrypt: true });
    expect((await registry.diff('test', { from })).changes).toMatchObject([{ after: 'hidden', encrypted: true }]);
    const keyless = await (await open()).diff('test', { from });
    expect(keyless).toMatchObject({ changes: [], invalid: [{ key: 'test/a', code: 'NO_KEY' }] });
  });

  test('stops at maxBytes, counting large values and not records that came and went', async ({ registry }) => {
    const { rev: from } = await registry.put('test/kept', 1);
    for (let n = 0; n < 20; n++) {
      await registry.put(`test/${n}`, 'x'.repeat(1000));
      await registry.delete(`test/${n}`);
      await registry.put('test/kept', `${n}`.repeat(500));
    }
    expect(brief((await registry.diff('test', { from, maxBytes: 5000 })).changes)).toEqual(['changed test/kept']);
    await registry.put('test/large', 'x'.repeat(400_000));
    await expect(registry.diff('test', { from, maxBytes: 5000 })).rejects.toMatchObject({ code: 'TOO_LARGE' });
  });

  test("tells of a mirror's gap that covers its end, though that was recorded later", async ({ registry }) => {
    const ago = (minutes) => new Date(Date.now() - minutes * 60_000);
    const [began, dead] = [ago(30).toISOString(), ago(5).toISOString()];
    await registry.notes.set('mirror/state/pod', { state: 'stale', since: dead, reason: 'dead' });
    const gap = { paths: ['pod'], from: began, to: ago(10).toISOString(), reason: 'away' };
    await registry.transaction((tx) => tx.gap(gap));
    const reasonsUpTo = async (to) => (await registry.diff('pod', { from: ago(60), to })).gaps.map((one) => one.reason);
    for (const _ of ['unsealed', 'sealed']) {
      expect([await reasonsUpTo(ago(40)), await reasonsUpTo(ago(20))]).toEqual([[], ['away']]);
      expect(await reasonsUpTo(new Date())).toEqual(['away', 'dead']);
      expect(await registry.staleness('', { at: ago(40) })).toEqual([]);
      expect(await registry.staleness('', { at: ago(20) })).toEqual([
        { collection: 'pod', since: began, reason: 'away' },
      ]);
      expect(await registry.staleness('test', { at: ago(20) })).toEqual([]);
      expect((await registry.list('pod', { at: ago(20) })).stale).toMatchObject([{ reason: 'away' }]);
      expect(await collect(registry.history('pod', { until: ago(20) }))).toMatchObject([{ type: 'gap', ...gap }]);
      expect(await collect(registry.history('pod', { until: ago(40) }))).toEqual([]);
      await registry.journal.flush();
    }
  });

  test('tells of the gap of a mirror of some namespaces, and takes no purge for one', async ({ registry }) => {
    const { time } = await registry.put('namespace/shop', { metadata: { name: 'shop' } });
    const [from, at] = [time!, new Date(time!)];
    const dead = { state: 'stale', since: new Date(at.getTime() + 60_000).toISOString() };
    for (const root of ['pod', 'namespace']) await registry.notes.set(`mirror/state/${root}`, dead);
    await expect.poll(() => Date.now()).toBeGreaterThan(at.getTime());
    await registry.transaction((tx) => tx.gap({ paths: ['pod/shop'], from, to: dead.since, reason: 'away' }));
    await registry.purge('namespace/shop');
    const stale = [{ collection: 'pod', since: from, reason: 'away' }];
    for (const selection of ['', 'pod/shop']) expect(await registry.staleness(selection, { at })).toEqual(stale);
    expect(await registry.staleness('pod/other', { at })).toEqual([]);
  });

  test('refuses a point past retention', async ({ registry }) => {
    const { rev: from } = await registry.put('test/a', 1);
    await registry.journal.trim((await registry.put('test/a', 2)).rev);
    await expect(registry.diff('test', { from })).rejects.toMatchObject({ code: 'HISTORY_GONE' });
  });

  test('gives a patch that turns any value into any other', () => {
    const json = fc.jsonValue({ maxDepth: 3 }).map((value) => JSON.parse(JSON.stringify(value)));
    const applies = fc.property(json, json, (before, after) => {
      const patched = jsonPatch.applyPatch(structuredClone(before), patchBetween(before, after), false, true, false);
      expect(patched.newDocument).toEqual(after);
    });
    fc.assert(applies, { seed: 1, numRuns: 500 });
  });
});

describe('restore', () => {
  test('returns a selection to an earlier point as new events, in one revision', async ({ registry, etcd }) => {
    await registry.put('test/changed', 1, { ttl: 600 });
    await registry.put('test/same', 1);
    const { rev: to } = await registry.put('test/deleted', 'x'.repeat(400_000));
    await registry.put('test/changed', 2);
    await registry.delete('test/deleted');
    const { rev: last } = await registry.put('test/added', 1);
    await compact(etcd);
    const [then, now] = [await values(registry, { rev: to }), await values(registry)];

    const preview = await registry.restore('test', { to, dryRun: true });
    expect(brief(preview.changes)).toEqual(['removed test/added', 'changed test/changed', 'added test/deleted']);
    expect(await values(registry)).toEqual(now);

    const { changes, rev } = await registry.restore('test', { to, actor: 'on-call' });
    expect(changes).toEqual(preview.changes);
    expect(await values(registry)).toEqual(then);
    expect(await registry.get('test/changed')).toMatchObject({ ttl: 600 });
    const stamp = { rev, actor: 'on-call', reason: `restored to revision ${to}` };
    expect(await collect(registry.history('test', { since: last }))).toMatchObject([stamp, stamp, stamp]);
    expect(await registry.restore('test', { to })).toEqual({ to, dryRun: false, changes: [], gaps: [] });
  });

  test('stops rather than overwrite a write made meanwhile, and finishes when run again', async ({ registry }) => {
    const putAll = (value) =>
      Promise.all(Array.from({ length: 150 }, (_, n) => registry.put(`test/${1000 + n}`, value)));
    await putAll('old');
    const { rev: to } = await registry.resolve();
    await putAll('new');
    const onProgress = () => void registry.put('test/1149', 'newer');
    await expect(registry.restore('test', { to, onProgress })).rejects.toMatchObject({ code: 'CONFLICT' });
    expect(await registry.get('test/1149')).toMatchObject({ value: 'newer' });
    expect((await registry.restore('test', { to })).changes).toHaveLength(50);
    expect(new Set(Object.values(await values(registry)))).toEqual(new Set(['old']));
  });

  test('keeps encryption and an older version, and mends a record that cannot be read', async ({
    open,
    etcd,
    prefix,
  }) => {
    const keyring = generateKey();
    const registry = await open({ keyring });
    const first = defineCollection('flag', { segments: ['name'], schema: z.object({ on: z.boolean() }) });
    const second = defineCollection('flag', {
      segments: ['name'],
      schema: z.object({ share: z.number() }),
      version: 2,
      upgrades: { 2: (old: any) => ({ share: Number(old.on) }) },
    });
    const { rev: to } = await registry.put(first.key('a'), { on: true }, { encrypt: true });
    await registry.put(second.key('a'), { share: 0.5 });
    await etcd.etcdctl('put', `${prefix}/flag/a`, 'not json');
    await etcd.etcdctl('put', `${prefix}/flag/b`, 'not json');
    await (await open({ keyring })).restore('flag', { to });
    expect(await registry.list(second)).toMatchObject({
      items: [{ value: { share: 1 }, encrypted: true }],
      invalid: [],
    });
  });

  test('writes nothing if a past value was purged', async ({ registry }) => {
    await registry.put('test/a', 1);
    const { rev: to } = await registry.put('test/b', 1);
    await Promise.all([registry.put('test/a', 2), registry.put('test/b', 2)]);
    await registry.purge('test/b');
    await expect(registry.restore('test', { to })).rejects.toMatchObject({ code: 'HISTORY_GONE' });
    expect(await values(registry)).toEqual({ 'test/a': 2, 'test/b': 2 });
  });

  test('refuses mirrored records, changed or not, and says what puts them back', async ({ registry }) => {
    const mirror = (name, version) =>
      registry.put(`config/shop/${name}`, { metadata: { name, labels: { version } } }, { origin: { owner: 'mirror' } });
    await mirror('same', '1');
    const { rev: to } = await mirror('a', '1');
    await Promise.all([mirror('a', '2'), mirror('b', '2')]);
    const refusal = (selection) => registry.restore(selection, { to }).catch(({ code, message }) => [code, message]);
    const way = 'mirrored from Kubernetes. `annals restore --apply` puts such objects back in their cluster.';
    expect(await refusal('config')).toEqual(['REFUSED', `Nothing was restored: config/shop/a and 1 more are ${way}`]);
    expect(await refusal('config/shop/same')).toEqual(['REFUSED', `Nothing was restored: config/shop/same is ${way}`]);
  });
});
