import { expect } from 'vitest';
import { kindOfGap } from '../../../src/store/journal/format/gap.ts';
import { test } from '../../support/registry.ts';

const minutesAgo = (minutes: number): string => new Date(Date.now() - minutes * 60_000).toISOString();

test("a user's gap is an outage, even if its reason sounds like a purge", async ({ registry }) => {
  const [from, reason] = [minutesAgo(30), 'past values were purged upstream'];
  await registry.notes.set('mirror/state/pod', { state: 'stale', since: minutesAgo(5) });
  await registry.transaction((tx) => tx.gap({ paths: ['pod'], from, to: minutesAgo(10), reason }));
  const outages = () => registry.staleness('pod', { at: new Date(minutesAgo(20)) });
  expect(await outages()).toEqual([{ collection: 'pod', since: from, reason }]);
  await registry.journal.flush();
  expect(await outages()).toEqual([{ collection: 'pod', since: from, reason }]);
});

test('a gap without a list of paths is refused, since no reader could get past it', async ({ registry }) => {
  for (const paths of [undefined, 'pod', [1]]) {
    const written = registry.transaction((tx) =>
      tx.gap({ paths: paths as never, from: minutesAgo(1), reason: 'away' }),
    );
    await expect(written).rejects.toMatchObject({ code: 'INVALID', message: expect.stringContaining('list of paths') });
  }
});

test.for([
  [{ reason: 'past values were purged' }, 'purge'],
  [{ reason: 'past values were purged: a leaked password' }, 'purge'],
  [{ reason: 'a segment was destroyed', lost: true }, 'damage'],
  [{ reason: 'the cluster no longer had the changes to pods' }, 'source'],
  [{ reason: 'the mirror was away while past values were purged' }, 'source'],
] as const)('the gap %j, as release 0.1.0 stored it, has the kind %s', ([stored, kind]) => {
  expect(kindOfGap({ paths: ['pod'], from: minutesAgo(1), ...stored })).toBe(kind);
});
