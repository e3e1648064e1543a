import type { Operation, Seen, Version } from './recording.ts';

/** Each record's versions, by the journal. */
export class Timeline {
  readonly #versions = new Map<string, Seen[]>();

  constructor(journal: Seen[]) {
    for (const event of journal) {
      if (!this.#versions.has(event.key)) this.#versions.set(event.key, []);
      this.#versions.get(event.key)!.push(event);
    }
  }

  at(key: string, rev: number): Version {
    return versionOf(this.#versions.get(key)?.[this.#countUpTo(key, rev) - 1]);
  }

  /** The first revision from `rev` on at which the record `fits`. */
  first(key: string, rev: number, fits: (version: Version) => boolean) {
    if (fits(this.at(key, rev))) return rev;
    const versions = this.#versions.get(key) ?? [];
    for (let index = this.#countUpTo(key, rev); index < versions.length; index++) {
      if (fits(versionOf(versions[index]))) return versions[index].rev;
    }
    return undefined;
  }

  #countUpTo(key: string, rev: number) {
    const versions = this.#versions.get(key) ?? [];
    let [low, high] = [0, versions.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (versions[middle].rev > rev) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}

const versionOf = (event?: Seen): Version =>
  event && event.type !== 'delete' ? { rev: event.rev, id: event.value } : { rev: 0 };
export const same = (a: Version, b: Version) => a.rev === b.rev && a.id === b.id;

/**
 * Looks for a linearization in which the writes have the journal's order. Each operation takes the earliest revision
 * that explains its result and is no earlier than those of all operations that ended before it began. Taking the
 * earliest never costs a later operation its place, so if this fails no such linearization exists.
 *
 * `landed` gives the revision of each write that is in the journal, whether or not its client learnt of it.
 */
export function* checkLinearizable(operations: Operation[], timeline: Timeline, landed: Map<string, number>) {
  // A write whose outcome was left open may take effect after its call has failed.
  const ended = operations.filter(({ end, code }) => end && code !== 'OUTCOME_UNKNOWN').sort((a, b) => a.end! - b.end!);
  const points = new Map<string, number>();
  let [floor, next] = [0, 0];
  for (const operation of operations.toSorted((a, b) => a.start - b.start)) {
    while (next < ended.length && ended[next].end! < operation.start) {
      floor = Math.max(floor, points.get(ended[next++].id) ?? 0);
    }
    const rev = landed.get(operation.id);
    const point = rev ? placeWrite(operation, rev, floor, timeline) : placeRead(operation, floor, timeline);
    if (point !== undefined) points.set(operation.id, point);
    else yield `not linearizable: ${JSON.stringify(operation)} began after revision ${floor} was known`;
  }
}

function placeWrite({ kind, keys, at, seen }: Operation, rev: number, floor: number, timeline: Timeline) {
  const before = keys.map((key) => timeline.at(key, rev - 1));
  const allowed = {
    create: before[0].rev === 0,
    delete: before[0].rev > 0,
    swap: before[0].rev === at,
    transaction: seen?.every((version, index) => same(version, before[index])),
  }[kind as string];
  return rev > floor && allowed !== false ? rev : undefined;
}

function placeRead({ kind, keys, at, rev, seen, code }: Operation, floor: number, timeline: Timeline) {
  const first = (fits: (version: Version) => boolean) => timeline.first(keys[0], floor, fits);
  const matchesAt = (point: number) => keys.every((key, index) => same(seen![index], timeline.at(key, point)));
  if (code === 'ALREADY_EXISTS') return first((version) => version.rev > 0);
  if (code === 'NOT_FOUND') return first((version) => version.rev === 0);
  if (!seen || kind === 'transaction') return floor;
  if (kind === 'swap') return first((version) => version.rev === seen[0].rev && version.rev !== at);
  if (kind === 'list') return rev! >= floor && matchesAt(rev!) ? rev : undefined;
  if (kind === 'getAsOf') return matchesAt(at!) ? floor : undefined;
  return first((version) => same(version, seen[0]));
}
