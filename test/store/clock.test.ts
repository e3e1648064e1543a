import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, vi } from 'vitest';
import { tickStopwatch } from '../../src/store/core/clock/stopwatch.ts';
import { findMisdated } from '../../src/store/journal/retain/redate.ts';
import { skewedBy } from '../support/child.ts';
import { run, runScript } from '../support/cli.ts';
import { collect, test as base } from '../support/registry.ts';
import { released } from '../support/release.ts';
import { history, HOUR, MINUTE, raw, withClock } from './journal/support.ts';

const DAY = 24 * HOUR;

const test = base.extend<{ skewed: any }>({
  skewed: ({ etcd, prefix }, use) => {
    const envOf = (skew) => ({
      ANNALS_ENDPOINTS: etcd.endpoints.join(),
      ANNALS_PREFIX: prefix,
      ANNALS_ACTOR: 'drifter',
      TZ: 'UTC',
      ...skewedBy(skew),
    });
    return use({
      annals: (skew, args) => run(args.split(' '), { env: envOf(skew) }),
      async keeper(skew, library = 'annals') {
        expect(await runScript('test/store/scripts/keep-briefly.ts', [library], { env: envOf(skew) })).toMatchObject({
          code: 0,
        });
      },
    });
  },
});

/** Puts 6 and then 7, and gives a time between the two. */
async function sixThenSeven(registry) {
  const { time } = await registry.put('test/a', 6);
  const between = new Date(Date.parse(time) + 1);
  await expect.poll(() => Date.now()).toBeGreaterThan(between.getTime());
  await registry.put('test/a', 7);
  await registry.journal.flush();
  return between;
}

async function expectRightTimes(registry, between: Date) {
  expect((await registry.get('test/a', { at: between })).value).toBe(6);
  expect(await history(registry, { since: between, until: new Date() })).toMatchObject([{ value: 7 }]);
  expect((await registry.diff('test', { from: between })).changes).toMatchObject([{ before: 6, after: 7 }]);
}

describe('a process whose clock is wrong', () => {
  test.for([8, 1, -8])('by %i days erases no history and misdates nothing', async (days, { registry, skewed }) => {
    await registry.put('test/a', 5);
    await registry.journal.flush();
    const began = Date.now();
    await skewed.keeper(days * DAY);
    expect(await skewed.annals(days * DAY, 'retention --max-bytes 100MiB')).toMatchObject({ code: 0 });
    const ended = Date.now();
    await expectRightTimes(registry, await sixThenSeven(registry));

    const events = await history(registry);
    expect(events.map(({ value }) => value)).toEqual([5, 'skewed', 6, 7]);
    expect(Date.parse(events[1].time)).toSatisfy((time) => time >= began - 1000 && time <= ended);
    const named = new RegExp(`clock of drifter was (${Math.abs(days)}d|23h|7d23h) ${days > 0 ? 'ahead of' : 'behind'}`);
    expect((await registry.status()).warnings).toContainEqual(expect.stringMatching(named));
    expect(await registry.verify()).toMatchObject({ ok: true });
    const lately = await skewed.annals(days * DAY, 'history test --since 10m -o name');
    expect(lately.stdout).toBe('test/a\n'.repeat(4));
    const since = /Changes since (.*) UTC/.exec(lately.stderr)![1];
    expect(Math.abs(Date.parse(`${since}Z`) + 10 * MINUTE - Date.now())).toBeLessThan(MINUTE);
    expect((await skewed.annals(days * DAY, 'list test')).stdout).toMatch(/test\/a +\d+ +\d+[sm]/);
  });

  test('and which is the first to write is set right by the next keeper', async ({ registry, skewed }) => {
    await skewed.keeper(DAY);
    const between = await sixThenSeven(registry);
    await expectRightTimes(registry, between);
    await registry.journal.keep({ signal: AbortSignal.timeout(60_000) });
    expect(await registry.verify()).toMatchObject({ ok: true });
    await expectRightTimes(registry, between);
  });

  test('because it was set while it ran notices that before it writes', async ({ registry }) => {
    await registry.put('test/a', 1);
    const { time } = await withClock(Date.now() + 8 * DAY, () => registry.put('test/a', 2));
    expect(Math.abs(Date.parse(time!) - Date.now())).toBeLessThan(MINUTE);
  });
});

test('a journal that a fast keeper of 0.1.0 dated reads right, is reported, and is mended', async ({
  registry,
  skewed,
  skip,
}) => {
  await registry.put('test/a', 5);
  await skewed.keeper(DAY, join((await released(skip)).directory, 'src/index.ts'));
  const between = await sixThenSeven(registry);
  await expectRightTimes(registry, between);
  expect((await registry.status()).warnings).toEqual([expect.stringContaining('verify --repair')]);
  expect(await registry.verify()).toMatchObject({ ok: false, problems: [{ kind: 'clock' }] });

  const before = await history(registry);
  expect(await registry.verify({ repair: true })).toMatchObject({
    ok: true,
    repairs: [expect.stringContaining('3 revisions')],
  });
  expect(await history(registry)).toEqual(before);
  expect((await registry.status()).warnings).toEqual([]);
  await expectRightTimes(registry, await sixThenSeven(registry));
});

test.for([
  { what: 'a fast keeper, long ago', times: [0, 1440, 10, 20, 30, 1500], mended: [10, 10, 20, 30] },
  { what: 'one slow writer', times: [100, 110, 120, 0, 130], mended: [] },
  { what: 'clocks that agree', times: [0, 10, 20], mended: [] },
])('the dates after $what', ({ times, mended }) => {
  const revisions = times.map((time, rev) => ({
    rev,
    time: time * MINUTE,
    clock: Math.max(...times.slice(0, rev + 1)) * MINUTE,
  }));
  const found = findMisdated(revisions, revisions.length, 0, 9999 * MINUTE);
  expect([...found.values()].map((clock) => clock / MINUTE)).toEqual(mended);
});

describe('the stopwatch', () => {
  test('holds a keeper back from history that only clocks call old', async ({ registry }) => {
    await withClock(Date.now() - 30 * DAY, () => registry.put('test/a', 1));
    await registry.journal.flush();
    for (const _ of [1, 2]) await registry.journal.keep({ signal: AbortSignal.timeout(60_000) });
    expect(await history(registry)).toMatchObject([{ value: 1 }]);
  });

  test('knows what is 400 days old, though it keeps only 500 marks', async ({ registry }) => {
    const { engine } = registry;
    await registry.put('test/a', 1);
    // No etcd can be made to run a lease down by a year, so its answer about the time that is left is replaced.
    const [step, year, call] = [12 * 3600, 365 * 86_400, engine.etcd.call.bind(engine.etcd)];
    let left = year;
    vi.spyOn(engine.etcd, 'call').mockImplementation(async (service, method, ...rest) => {
      if (method === 'leaseGrant') left = year;
      return method === 'leaseTimeToLive' ? { TTL: String((left -= step)) } : call(service, method, ...rest);
    });
    let oldEnough = 0;
    for (let latest = 1; latest <= 820; latest++) {
      oldEnough = await tickStopwatch(engine, { horizon: 0, latest, maxAge: 400 * 86_400, onSaved: () => {} });
    }
    // Revision 20 existed 800 half days ago, and marks are a day or so apart.
    expect(oldEnough).toSatisfy((rev: number) => rev >= 16 && rev <= 20);
  });

  test('lets a keeper drop history once that much time has passed', async ({ open }) => {
    const registry = await open({ keeper: true });
    await registry.journal.setRetention({ maxAge: 2 });
    const { rev } = await registry.put('test/a', 1);
    await expect.poll(async () => (await registry.journal.status()).oldest.rev).toBeGreaterThanOrEqual(rev);
  });
});

test.for([false, true])(
  'an expiry that no keeper saw is inferred, and the same at each reading (compacted: %s)',
  async (compacts, { registry, open }) => {
    const { time } = await registry.put('test/a', 1, { ttl: 2 });
    await expect.poll(() => raw(registry).get('test/a')).toBeUndefined();
    // Time is what is tested: the reading must come well after the expiry.
    await sleep(1000);
    if (compacts) await raw(registry).compact();
    const due = new Date(Date.parse(time!) + 2000).toISOString();
    const expiry = { type: 'delete', cause: 'expiry', inferred: true, time: due, interval: { from: time } };
    expect((await history(await open({ readOnly: true })))[1]).toMatchObject(expiry);
    const first = await collect(registry.history('test'));
    expect(first[1]).toMatchObject(expiry);
    expect(await history(await open())).toEqual(first);
  },
);
