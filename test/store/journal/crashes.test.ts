import type { Registry } from 'annals';
import { expect } from 'vitest';
import { JournalChanged } from '../../../src/store/journal/read/journal-store.ts';
import { Sealer } from '../../../src/store/journal/seal/sealer.ts';
import { test } from '../../support/registry.ts';
import { expectFoldToEqualState, history, noise, raw, stateOf } from './support.ts';

/** Lets a connection change etcd `steps` times, and ends it for good when it tries again, as a kill there would. */
function killAfter(registry: Registry, steps: number) {
  const { etcd } = registry.engine;
  const txn = etcd.txn.bind(etcd);
  let left = steps;
  etcd.txn = (request, budget) => {
    if (request.success.some((op) => !('get' in op)) && left-- === 0) etcd.close();
    return txn(request, budget);
  };
}

const filler = noise(230_000);
const large = noise(300_000);

/** Enough for several segments, some of several pieces, with large values, deletes and an expiry. */
async function fill(registry: Registry) {
  const writes: { key: string; rev: number; value?: unknown }[] = [];
  const put = async (name: string, value: unknown, options?) => {
    const { key, rev } = await registry.put(`test/${name}`, value, options);
    writes.push({ key, rev, value });
  };
  await put('doomed', 1);
  await put('brief', 1, { ttl: 600 });
  for (let n = 0; n < 3; n++) await put('large', n + large);
  for (let n = 0; n < 5; n++) await put(`kept${n}`, noise(filler.length));
  writes.push((await registry.delete('test/doomed'))!);
  await raw(registry).expire('test/brief');
  for (let n = 0; n < 4; n++) await put('busy', n + filler);
  return writes;
}

const work = {
  sealing: { prepare: async () => {}, run: (keeper: Registry) => keeper.journal.flush(), steps: 3 },
  'sealing after a compaction': {
    prepare: (registry: Registry) => raw(registry).compact(),
    run: (keeper: Registry) => keeper.journal.flush(),
    steps: 3,
  },
  trimming: {
    prepare: (registry: Registry) => registry.journal.flush(),
    run: (keeper: Registry, cut: number) => keeper.journal.trim(cut),
    steps: 6,
  },
};

test.for(Object.entries(work))(
  'a keeper killed at any step of %s loses and repeats nothing',
  { timeout: 300_000 },
  async ([name, { prepare, run, steps: leastSteps }], { open, prefix: base }) => {
    for (let steps = 0; ; steps++) {
      const prefix = `${base}-${steps}`;
      await using registry = await open({ prefix });
      const writes = await fill(registry);
      const cut = writes.at(-3)!.rev;
      const state = await stateOf(registry);
      await prepare(registry);
      await using keeper = await open({ prefix });
      killAfter(keeper, steps);
      const survived = await run(keeper, cut).then(
        () => true,
        (error) => (expect(error).toMatchObject({ code: 'CLOSED' }), false),
      );

      const expectWholeHistory = async (reader: Registry) => {
        const { oldest } = await reader.journal.status();
        const events = (await history(reader)).filter(({ type }) => type !== 'gap');
        const written = events.filter(({ cause }) => cause === 'write');
        const expected = writes.filter(({ rev }) => rev > oldest.rev);
        expect(written.map(({ key, rev, value }) => ({ key, rev, value }))).toEqual(expected);
        if (oldest.rev === 0)
          expect(events.filter(({ cause }) => cause !== 'write')).toMatchObject([{ name: 'brief' }]);
        expect(events.filter(({ type, previous }) => type !== 'create' && previous === undefined)).toEqual([]);
        // An inferred expiry may be dated after the cut.
        expect({ ...(await stateOf(reader, { rev: cut })), brief: undefined }).toEqual({ ...state, busy: 1 + filler });
      };
      await raw(registry).compact();
      await using reader = await open({ prefix, readOnly: true });
      await expectWholeHistory(reader);
      await expectFoldToEqualState(registry);
      await run(registry, cut);
      await expectWholeHistory(registry);
      expect(await registry.journal.status()).toMatchObject({
        unsealed: 0,
        oldest: { rev: name === 'trimming' ? cut : 0 },
      });
      await expectFoldToEqualState(registry);
      if (survived) return expect(steps).toBeGreaterThanOrEqual(leastSteps);
    }
  },
);

test('a keeper that has lost its seat changes nothing', async ({ registry }) => {
  await registry.put('test/a', 1);
  await registry.journal.setRetention({ maxBytes: 1 });
  await registry.journal.flush();
  const seat = await registry.notes.campaign('keeper');
  const { fence } = seat;
  await seat.resign();
  const before = await raw(registry).now();
  const keeping = registry.journal.keep({ fence: { key: fence.key, is: 'lease', value: fence.lease } });
  await expect(keeping).rejects.toMatchObject({ code: 'FENCED' });
  expect(await raw(registry).now()).toBe(before);
});

test('what a keeper saw before etcd was restored is not sealed into the new history', async ({ registry }) => {
  await registry.put('test/a', 1);
  const { engine } = registry;
  const view = await engine.journalStore.view();
  const changes = [{ path: 'test/undone', record: undefined, previous: undefined }];
  for (const rev of [view.now.rev, view.now.rev + 1000]) {
    const sealer = new Sealer(engine, view);
    await sealer.add([{ rev, batch: 'lost-1', own: true, time: '', clock: 0, changes }]);
    await expect(sealer.seal()).rejects.toBeInstanceOf(JournalChanged);
  }
  expect(await registry.journal.status()).toMatchObject({ segments: 0 });
});

test('a purge killed at any step can be run again', async ({ open, prefix: base }) => {
  for (let steps = 0; ; steps++) {
    const prefix = `${base}-${steps}`;
    await using registry = await open({ prefix });
    for (const value of ['secret', 'secret', 'current'])
      await registry.put('test/a', value).then(() => registry.journal.flush());
    await using purger = await open({ prefix });
    killAfter(purger, steps);
    const survived = await purger.purge('test/a').then(
      () => true,
      (error) => (expect(error).toMatchObject({ code: 'CLOSED' }), false),
    );
    if (survived) return expect(steps).toBeGreaterThan(3);
    await registry.purge('test/a');
    const events = await history(registry);
    expect(events.map(({ type }) => type)).toEqual(['invalid', 'invalid', 'update', 'gap']);
    expect(JSON.stringify(events)).not.toContain('secret');
  }
});
