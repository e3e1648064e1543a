import { checkLinearizable, same, Timeline } from './linearizable.ts';
import { type Call, type Operation, OUTAGES, type Recording, type Seen, tallyOf } from './recording.ts';

const READS = new Set(['get', 'list', 'getAsOf']);
/** What each kind of operation may fail with, beside an outage, and for a write `OUTCOME_UNKNOWN`. */
const REFUSALS = { create: 'ALREADY_EXISTS', delete: 'NOT_FOUND', swap: 'CONFLICT', transaction: 'CONFLICT' };
/** Microseconds by which clocks that count as agreeing may differ. */
const DATE_SLACK = 3e6;

const show = (value: unknown) => JSON.stringify(value);

/** Every way in which a run broke a promise. Each line begins with the kind of violation. */
export function check(recording: Recording): string[] {
  const { operations, journal, watchers } = recording;
  const timeline = new Timeline(journal);
  const landed = new Map(journal.flatMap(({ reason, rev }) => (reason ? [[reason, rev] as const] : [])));
  return [
    ...checkErrors(operations),
    ...checkWrites(operations, journal),
    ...checkLinearizable(operations, timeline, landed),
    ...checkReplay(recording, timeline),
    ...watchers.flatMap((watcher) => [...checkWatcher(watcher, journal)]),
    ...checkProjection(recording),
    ...checkDates(recording),
    ...checkController(recording),
    ...checkArchive(recording, timeline),
  ];
}

function* checkErrors(operations: Operation[]) {
  for (const operation of operations) {
    const { kind, code } = operation;
    const allowed = [undefined, ...OUTAGES, READS.has(kind) ? undefined : 'OUTCOME_UNKNOWN', REFUSALS[kind]];
    if (!allowed.includes(code)) yield `unexpected error: ${show(operation)}`;
  }
}

/** An acknowledged write is in the journal once, a refused one is absent, and one left open is there whole or not at all. */
function* checkWrites(operations: Operation[], journal: Seen[]) {
  const byReason = new Map<string | undefined, Seen[]>();
  for (const event of journal.filter(({ cause }) => cause !== 'expiry')) {
    byReason.set(event.reason, [...(byReason.get(event.reason) ?? []), event]);
  }
  for (const operation of operations.filter(({ kind }) => !READS.has(kind))) {
    const { id, kind, keys, end, code } = operation;
    const events = byReason.get(id) ?? [];
    byReason.delete(id);
    const isOpen = !end || code === 'OUTCOME_UNKNOWN';
    const rev = operation.rev ?? events[0]?.rev;
    const isIn = (key: string) =>
      events.some(
        (event) => event.key === key && event.rev === rev && event.value === (kind === 'delete' ? undefined : id),
      );
    if (events.length === 0 && (isOpen || code)) continue;
    if (code && !isOpen) yield `refused write in the journal: ${show(operation)}`;
    else if (events.length > keys.length) yield `duplicate write: ${show(events)}`;
    else if (!keys.every(isIn)) yield `lost write: ${show(operation)}, journal has ${show(events)}`;
  }
  for (const [event] of byReason.values()) yield `invented event: ${show(event)}`;
}

/** The journal is in order, each change follows on from the last, and folding it gives the records. */
function* checkReplay({ journal, state }: Recording, timeline: Timeline) {
  for (const [index, event] of journal.entries()) {
    const before = timeline.at(event.key, event.rev - 1);
    const types = before.rev ? ['update', 'delete'] : ['create'];
    if (event.rev < journal[index - 1]?.rev) yield `journal out of order: ${show(event)}`;
    if (event.previous !== before.id || !types.includes(event.type))
      yield `broken chain: ${show(event)} after ${show(before)}`;
    if (event.cause === 'expiry' && !event.key.startsWith('visitor/')) yield `invented event: ${show(event)}`;
  }
  for (const key of new Set([...journal.map((event) => event.key), ...Object.keys(state)])) {
    const [folded, stored] = [timeline.at(key, Infinity), state[key] ?? { rev: 0 }];
    if (!same(folded, stored)) yield `replay differs from state: ${key} is ${show(stored)}, not ${show(folded)}`;
  }
}

/**
 * A watcher saw the journal's events in the journal's order. An expiry that had to be inferred is the exception: a watcher
 * may have seen it before it was sealed, at another revision, and if its process was then replaced, once more as
 * inferred. Only a bare watch has this exception, since it does not wait for the journal. A projection has none: see
 * {@link checkProjection}.
 */
function* checkWatcher({ selection, events: all }: Recording['watchers'][number], journal: Seen[]) {
  const isWarning = ({ type, reason }: Seen) => type === 'gap' && reason!.includes('may not record what it deduced');
  const warned = new Set(all.filter(isWarning).map(({ by }) => by));
  const events = all.filter((event) => !isWarning(event));
  const selected = journal.filter(({ key }) => selection.some((path) => key === path || key.startsWith(`${path}/`)));
  const deduced = [...selected, ...events.filter(({ by }) => warned.has(by))].filter((event) => event.inferred);
  const inferred = new Map(deduced.map(({ key }) => [key, [] as Seen[]]));
  const isExact = ({ key, type }: Seen) => type !== 'delete' || !inferred.has(key);
  const essence = (event?: Seen) => show({ ...event, by: undefined, cursor: undefined, inferred: undefined });
  const [expected, seen] = [selected.filter(isExact), events.filter(isExact)];
  for (let index = 0; index < Math.max(expected.length, seen.length); index++) {
    if (essence(seen[index]) === essence(expected[index])) continue;
    const isRepeat = seen.slice(0, index).some((earlier) => essence(earlier) === essence(seen[index]));
    yield `watcher ${isRepeat ? 'duplicate' : 'hole'}: ${show(selection)} saw ${show(seen[index])}, not ${show(expected[index])}`;
    break;
  }
  for (const [index, event] of events.entries()) {
    if (event.rev < events[index - 1]?.rev) yield `watcher out of order: ${show(event)}`;
    if (!isExact(event)) inferred.get(event.key)!.push(event);
  }
  for (const [key, [first, second, third]] of inferred) {
    if (!first) yield `watcher hole: ${show(selection)} never saw ${key} expire`;
    if (third || (second && (second.rev === first.rev || !second.inferred || first.by === second.by))) {
      yield `watcher duplicate: ${show(selection)} saw ${show([first, second])}`;
    }
  }
}

/** Clients' clocks are days apart. Yet a time maps to a state with all that was done by then, and nothing begun later. */
function* checkDates({ operations, moments }: Recording) {
  const writes = operations.filter(({ kind, rev }) => !READS.has(kind) && rev);
  for (const { at, rev } of moments) {
    const missing = writes.find((write) => write.end! < at - DATE_SLACK && write.rev! > rev);
    // A write that was held up on its way has the time at which it was sent, so only later ones are out of place.
    const early = writes.find((write) => write.start > at + DATE_SLACK && write.rev! <= rev);
    if (missing ?? early) yield `misdated: ${at} maps to revision ${rev}, despite ${show(missing ?? early)}`;
  }
}

/** The projection counted each of the journal's events exactly once, inferred expiries too. */
function* checkProjection({ journal, tallies }: Recording) {
  const counts: Record<string, number> = {};
  for (const { key } of journal) counts[tallyOf(key)] = (counts[tallyOf(key)] ?? 0) + 1;
  for (const key of Object.keys({ ...counts, ...tallies })) {
    if (tallies[key] !== counts[key]) yield `projection: counted ${tallies[key]} of ${counts[key]} events for ${key}`;
  }
}

/** A replica never has two calls at once for a record. The last leader to see a record saw it as it ended. */
export function* checkController({ calls, state }: Pick<Recording, 'calls' | 'state'>) {
  const last = new Map<string, Call>();
  for (const call of calls.toSorted((a, b) => a.token - b.token || a.start - b.start)) {
    const before = last.get(call.key);
    if (before?.token === call.token && before.end > call.start) yield `controller overlap: ${show([before, call])}`;
    last.set(call.key, call);
  }
  for (const key of new Set([...last.keys(), ...Object.keys(state)])) {
    if (last.get(key)?.rev !== (state[key]?.rev ?? 0)) yield `controller behind: ${show(last.get(key))} for ${key}`;
  }
}

/** The archive alone gives the same history, the same past states and the same counts, and no purged value. */
function* checkArchive({ journal, archived, pasts, counts, state, purged, leaked }: Recording, timeline: Timeline) {
  const differing = [...journal, undefined].findIndex((event, index) => show(event) !== show(archived[index]));
  if (differing !== -1) yield `archived history: ${show(archived[differing])}, not ${show(journal[differing])}`;
  const keys = [...new Set(journal.map(({ key }) => key))];
  for (const { rev, state: then } of pasts) {
    const key = [...keys, ...Object.keys(then)].find((one) => !same(timeline.at(one, rev), then[one] ?? { rev: 0 }));
    if (key) yield `past state: ${key} at ${rev} is ${show(then[key])}, not ${show(timeline.at(key, rev))}`;
  }
  const expected = { records: Object.keys(state).length };
  for (const name of journal.map(({ key, type }) => `${key.split('/')[0]} ${type}`))
    expected[name] = (expected[name] ?? 0) + 1;
  for (const name of Object.keys({ ...expected, ...counts })) {
    if (counts[name] !== expected[name]) yield `SQL count: ${counts[name]} of ${expected[name]} for ${name}`;
  }
  for (const key of purged.filter((one) => leaked.includes(one))) yield `purged value kept: ${key}`;
}
