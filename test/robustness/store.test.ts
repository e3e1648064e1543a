import { beforeAll, describe, expect, test } from 'vitest';
import { check } from './checker.ts';
import { FAULTS_IN_A_ROUND } from './faults.ts';
import type { Operation, Recording } from './recording.ts';
import { runScenario } from './scenario.ts';
import { isLong, seed } from './settings.ts';

const plan = isLong
  ? { faults: Number(process.env.FAULTS ?? 200), operations: 100_000, pace: 800 }
  : { faults: FAULTS_IN_A_ROUND, operations: 1000, pace: 700 };
let recording: Recording;

function countBy<T>(items: T[], nameOf: (item: T) => string) {
  const counts: Record<string, number> = {};
  for (const name of items.map(nameOf)) counts[name] = (counts[name] ?? 0) + 1;
  return counts;
}

beforeAll(async () => {
  const say = isLong ? console.log : () => {};
  const onProgress = (faults, operations) => say(`seed ${seed}: ${faults} faults, ${operations} operations`);
  const run = await runScenario({ ...plan, seed, onProgress });
  recording = run.recording;
  say({
    faults: run.faults,
    operations: countBy(recording.operations, ({ end, code }) => code ?? (end ? 'succeeded' : 'client killed')),
    journal: countBy(recording.journal, ({ cause, inferred }) => (inferred ? `inferred ${cause}` : cause)),
    calls: recording.calls.length,
    purges: recording.purged.length,
    watched: recording.watchers.map(({ events }) => events.length),
  });
}, 7_200_000);

test(`no promise is broken under faults (seed ${seed})`, () => {
  // A few of each kind are shown, so that many of one kind cannot hide another.
  const shown: Record<string, string[]> = {};
  for (const line of check(recording)) {
    const ofKind = (shown[line.split(':')[0]] ??= []);
    if (ofKind.length < 5) ofKind.push(line);
  }
  expect(shown).toEqual({});
});

describe('the checker finds, planted in that run,', () => {
  const isPut = ({ kind, rev }: Operation) => kind === 'put' && rev !== undefined;
  const middle = <T>(items: T[]) => items[items.length >> 1];
  const eventOf = ({ journal }: Recording, { id }: Operation) => journal.findIndex(({ reason }) => reason === id);

  const plants: [what: string, violation: string, plant: (run: Recording) => unknown][] = [
    ['a lost write', 'lost write', (run) => run.journal.splice(eventOf(run, middle(run.operations.filter(isPut))), 1)],
    [
      'a write applied twice',
      'duplicate write',
      (run) => run.journal.push({ ...run.journal[eventOf(run, run.operations.find(isPut)!)], rev: 1e9 }),
    ],
    [
      'a refused write that landed',
      'refused write in the journal',
      (run) => Object.assign(run.operations.find(isPut)!, { code: 'UNAVAILABLE', rev: undefined }),
    ],
    ['a write that nobody made', 'invented event', (run) => run.operations.splice(run.operations.findIndex(isPut), 1)],
    [
      'a stale read',
      'not linearizable',
      (run) => {
        const { keys, end, rev } = middle(run.operations.filter(isPut));
        const older = run.journal.findLast((event) => event.key === keys[0] && event.rev < rev! && event.value);
        const seen = [{ rev: older?.rev ?? -1, id: older?.value }];
        run.operations.push({ id: 'stale', kind: 'get', keys, start: end! + 1, end: end! + 2, seen });
      },
    ],
    [
      'a read of a write that had not begun',
      'not linearizable',
      (run) => {
        const { id, keys, start, rev } = middle(run.operations.filter(isPut));
        run.operations.push({
          id: 'early',
          kind: 'get',
          keys,
          start: start - 2,
          end: start - 1,
          seen: [{ rev: rev!, id }],
        });
      },
    ],
    [
      'a transaction that acted on an old version',
      'not linearizable',
      (run) => run.operations.find(({ kind, seen }) => kind === 'transaction' && seen)!.seen![0].rev--,
    ],
    ['a hole in a watch', 'watcher hole', (run) => run.watchers[1].events.splice(5, 1)],
    ['a duplicate in a watch', 'watcher duplicate', ({ watchers: [, { events }] }) => events.splice(5, 0, events[5])],
    [
      'an inferred expiry that a new process is given again at the same revision',
      'watcher duplicate',
      ({ journal, watchers: [{ events }] }) => {
        const expiry = journal.find(({ cause }) => cause === 'expiry')!;
        const index = events.findIndex(({ key, type }) => key === expiry.key && type === 'delete');
        expiry.inferred = events[index].inferred = true;
        events.splice(index, 0, { ...events[index], by: 'another' });
      },
    ],
    [
      'a record that replay does not give',
      'replay differs from state',
      (run) => (run.state['register/extra'] = { rev: 5 }),
    ],
    ['a time that maps to a state from long before', 'misdated', (run) => (run.moments.at(-1)!.rev = 1)],
    ['an event projected twice', 'projection', (run) => run.tallies['tally/0']++],
    ['two calls at once for one record', 'controller overlap', ({ calls }) => calls.push({ ...middle(calls) })],
    [
      'a change that was never reconciled',
      'controller behind',
      (run) => (run.calls = run.calls.filter(({ rev }) => rev !== run.journal.at(-1)!.rev)),
    ],
    ['a change that the archive lacks', 'archived history', ({ archived }) => archived.splice(archived.length >> 1, 1)],
    ['a past state of another revision', 'past state', ({ pasts }) => (pasts[5].state = pasts[4].state)],
    ['a change that SQL counts twice', 'SQL count', ({ counts }) => counts['register update']++],
    ['a purged value in the archive', 'purged value kept', (run) => run.leaked.push(run.purged[0])],
  ];

  test.for(plants)('%s', ([, violation, plant]) => {
    const spoilt = structuredClone(recording);
    plant(spoilt);
    expect(check(spoilt).map((line) => line.split(':')[0])).toContain(violation);
  });
});
