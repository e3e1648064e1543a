import type { Event, ObjectName, Relation } from '../../events/index.ts';
import { matchesPattern } from '../../keys/path.ts';
import { isFirstSeen, objectNameOf, recordIdOf, tableOf } from '../../kinds/index.ts';
import { type Edit, editOf } from './edits.ts';
import { type Facts, factsOf, isSameState } from './facts.ts';
import { type HistorySource, iso, type Moment, type Window } from './history-source.ts';

/** An object from one moment until its next version. */
export interface Version extends Moment {
  /** Undefined while the object does not exist. */
  facts: Facts | undefined;
  edit?: Edit | undefined;
  /** The object may have been like this for longer: here the window begins, or the mirror first saw it. */
  isInherited?: boolean;
}

/** What became of one object within a window, wherever it was filed. */
export interface Trace {
  object: ObjectName;
  relation: Relation;
  /** Oldest first. Updates that tell nothing new are left out. */
  versions: Version[];
  /** Every path that it had. */
  paths: Set<string>;
}

/** Objects to trace. */
export interface Wanted {
  /** One record, or a path that several lie under. */
  path: string;
  relation: Relation;
  /** Of several objects, only those that meet this at some time. */
  only?: (value: unknown) => boolean;
  /** The objects are of interest only if they changed, so their state is not read. */
  ifChanged?: boolean;
}

/** One read stops after this many changes, or edits. It has the newest. */
const [MOST_CHANGES, MOST_EDITS] = [20_000, 2000];

/** A trace while it is read, newest first, and the oldest event so far. */
interface Draft extends Trace {
  oldest?: Event;
}

/**
 * Traces objects through a window, with one pass over its history. `onOther` gets the changes under `others`, which are
 * read in the same pass.
 */
export async function readTraces(
  source: HistorySource,
  window: Window,
  wanted: readonly Wanted[],
  others?: { path: string; add(event: Event): void },
): Promise<Trace[]> {
  const patterns = wanted.map((each) => ({ ...each, pattern: each.path.split('/') }));
  // The history of one record follows it to its other paths, which no pattern names.
  const wantedAt = (key: string): Wanted | undefined =>
    patterns.find(({ pattern }) => matchesPattern(pattern, key)) ??
    wanted.find(({ path }) => recordIdOf(path) === recordIdOf(key));
  const drafts = new Map<string, Draft>();
  const draftOf = (key: string, relation: Relation): Draft => {
    const id = recordIdOf(key);
    if (!drafts.has(id)) drafts.set(id, { object: objectNameOf(key), relation, versions: [], paths: new Set([key]) });
    return drafts.get(id)!;
  };

  const paths = [...wanted, ...(others ? [others] : [])].map(({ path }) => path);
  let start: Moment = { rev: window.start.rev ?? 0, time: window.start.time };
  let [changes, edits] = [0, 0];
  for await (const event of source.changes(paths, window)) {
    const { key, rev, aliasOf, movedFrom, movedTo } = event;
    if (++changes > MOST_CHANGES || edits > MOST_EDITS) {
      start = { rev, time: Date.parse(event.time) };
      const span = { from: iso(window.start.time), to: event.time };
      source.note({
        type: 'truncated',
        paths: [...new Set(paths.map(tableOf))],
        ...span,
        reason: 'there were too many changes',
      });
      break;
    }
    const match = wantedAt(key);
    if (!match) others?.add(event);
    if (!match || aliasOf || movedTo) continue;
    if (match.only && ![event.value, event.previous].some((value) => value !== undefined && match.only!(value)))
      continue;
    const draft = draftOf(key, match.relation);
    const seesSecrets = source.access.seesSecretsOf?.(event) ?? source.access.secrets;
    const edit = match.relation === 'pod' ? undefined : editOf(event, match.relation, seesSecrets);
    const facts = event.type === 'delete' ? undefined : factsOf(key, event.value);
    draft.versions.push({ rev, time: Date.parse(event.time), facts, edit, isInherited: isFirstSeen(event) });
    for (const path of [key, movedFrom]) if (path && source.access.allows(path)) draft.paths.add(path);
    draft.oldest = event;
    if (edit) edits++;
  }

  for (const { oldest, versions } of drafts.values()) {
    const earlier = oldest!.previous ?? (oldest!.movedFrom ? oldest!.value : undefined);
    if (earlier !== undefined) versions.push({ ...start, facts: factsOf(oldest!.key, earlier), isInherited: true });
    versions.reverse();
  }
  // A record that changed has told its state already. Reading a past state would go through all its changes again.
  const unchanged = wanted.filter(
    ({ path, ifChanged }) => !ifChanged && !drafts.get(recordIdOf(path))?.paths.has(path),
  );
  for await (const { key, value, ...entry } of source.entries(
    unchanged.map(({ path }) => path),
    window.end,
  )) {
    const { relation, only } = wantedAt(key)!;
    if ('aliasOf' in entry || drafts.has(recordIdOf(key)) || only?.(value) === false) continue;
    draftOf(key, relation).versions.push({ ...start, facts: factsOf(key, value), isInherited: true });
  }
  return [...drafts.values()].map(({ oldest: _oldest, versions, ...trace }) => ({
    ...trace,
    versions: versions.filter(
      ({ edit, facts }, index) => index === 0 || edit || !isSameState(versions[index - 1]!.facts, facts),
    ),
  }));
}

/** The version of an object that was current at a revision. */
export function versionAt({ versions }: Trace, rev: number): Version | undefined {
  return versions.findLast((version) => version.rev <= rev);
}

/** The facts of every version in which these objects existed. */
export function allFactsOf(traces: readonly Trace[]): Facts[] {
  return traces.flatMap(({ versions }) => versions.flatMap(({ facts }) => facts ?? []));
}

/** One trace for an object that is stored as two records. `judge` gives its health from the facts of both. */
export function joinTraces(
  main: Trace,
  other: Trace | undefined,
  judge: (own: Facts, others: Facts) => Pick<Facts, 'health' | 'problems'>,
): Trace {
  if (!other) return main;
  const current = new Map<Trace, Facts | undefined>();
  const steps = [other, main].flatMap((trace) => trace.versions.map((version) => ({ trace, version })));
  const versions = steps
    .sort((a, b) => a.version.rev - b.version.rev)
    .map(({ trace, version }) => {
      current.set(trace, version.facts);
      const [own, others] = [current.get(main), current.get(other)];
      return { ...version, facts: own && others ? { ...own, ...judge(own, others) } : own };
    });
  const first = versions.findIndex(({ facts, edit }) => facts ?? edit);
  return { ...main, versions: versions.slice(Math.max(0, first)) };
}
