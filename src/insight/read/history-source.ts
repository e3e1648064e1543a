import { AnnalsError, hasCode } from '../../errors/index.ts';
import { type BlindSpot, type Entry, type Event, type Gap, isChange } from '../../events/index.ts';
import { joinMoves, tableOf } from '../../kinds/index.ts';
import { HistoryGoneError, type Point, type Registry } from '../../store/index.ts';
import type { ExamineOptions, ReadAccess } from '../options.ts';

/** A revision and its time, in milliseconds. */
export interface Moment {
  rev: number;
  time: number;
}

/** The changes after `start`, up to and including `end`. */
export interface Window {
  /** Its revision is undefined if it lies in an archive that cannot be reached. */
  start: { rev: number | undefined; time: number };
  end: Moment;
}

export const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
/** Blind spots whose starts and ends lie this close together are one, as in the first sync of many kinds. */
const TOGETHER_MS = 2 * MINUTE;
const MOST_BLIND_SPOTS = 1000;
const MOST_SHOWN = 20;

const EVERYTHING: ReadAccess = { allows: () => true, coveredUnder: (path) => [path], secrets: true };

export function iso(time: number): string {
  return new Date(time).toISOString();
}

/**
 * The registry as one examination sees it. It gives only what the caller may read, and notes all that it could not
 * give, so that the answer can tell unknown from empty.
 */
export class HistorySource {
  readonly registry: Registry;
  readonly access: ReadAccess;
  readonly signal: AbortSignal | undefined;
  /** The moment that was asked about. */
  readonly end: Moment;
  /** The time from which the caller asked to examine everything. */
  readonly since: number | undefined;
  readonly #asked = new Set<string>();
  readonly #spots = new Map<string, BlindSpot>();

  static async open(registry: Registry, options: ExamineOptions): Promise<HistorySource> {
    const { at, since, signal } = options;
    const { rev } = await registry.resolve({ ...(at instanceof Date ? { at } : { rev: at }), signal });
    const { clock } = registry.internals;
    const timeOf = async (point: Point): Promise<number> => {
      if (point instanceof Date) return Math.min(clock.place(point).getTime(), clock.now());
      for await (const event of registry.history('', { until: point, reverse: true, signal })) {
        if (event.type !== 'gap') return Date.parse(event.time);
      }
      return 0;
    };
    const time = at === undefined ? clock.now() : await timeOf(at);
    // Changes at the revision `since` itself are left out, as they are from a history.
    const start = since === undefined ? undefined : (await timeOf(since)) + Number(typeof since === 'number');
    if (Number.isNaN(start) || (start ?? 0) > time + 1) {
      throw new AnnalsError('INVALID', 'since must be a point before the moment that is asked about.');
    }
    return new HistorySource(registry, options, { rev, time }, start);
  }

  private constructor(registry: Registry, options: ExamineOptions, end: Moment, since: number | undefined) {
    this.registry = registry;
    this.access = options.access ?? EVERYTHING;
    this.signal = options.signal;
    this.end = end;
    this.since = since;
  }

  /** The window between two times, cut down to the history that is retained and to the moment that was asked about. */
  async window(from: number, to = Infinity): Promise<Window> {
    const revAt = async (time: number): Promise<number> =>
      (await this.registry.resolve({ at: new Date(time), signal: this.signal })).rev;
    const end = to < this.end.time ? { rev: Math.min(await revAt(to), this.end.rev), time: to } : this.end;
    try {
      return { start: { rev: Math.min(await revAt(from - 1), end.rev), time: from }, end };
    } catch (error) {
      if (hasCode(error, 'ARCHIVE_UNAVAILABLE')) return { start: { rev: undefined, time: from }, end };
      if (!(error instanceof HistoryGoneError)) throw error;
      const reason = 'retention has dropped this history';
      this.note({ type: 'unrecorded', paths: [''], from: iso(0), to: error.oldestTime, reason });
      return { start: { rev: error.oldest, time: Date.parse(error.oldestTime) }, end };
    }
  }

  /** The records under some paths at a moment. One that cannot be read comes with an empty value. */
  async *entries(paths: readonly string[], { rev }: Moment): AsyncGenerator<Pick<Entry, 'key' | 'value' | 'rev'>> {
    const selection = this.#permitted(paths);
    if (selection.length === 0) return;
    const scan = this.registry.scan(selection, { rev, signal: this.signal });
    for await (const entry of scan) if (this.#readable(entry)) yield entry;
    for (const record of scan.summary?.invalid ?? []) if (this.#readable(record)) yield { ...record, value: {} };
  }

  /**
   * The changes under some paths, newest first, with each move as one update. A record that cannot be read comes as an
   * update with an empty value and no previous one.
   */
  async *changes(paths: readonly string[], { start, end }: Window): AsyncGenerator<Event> {
    const selection = this.#permitted(paths);
    if (selection.length === 0) return;
    const options = { since: start.rev, until: end.rev, reverse: true, signal: this.signal };
    let revision: Event[] = [];
    let reached = end.time;
    try {
      for await (const stored of this.registry.history(selection, options)) {
        if (stored.type === 'gap') this.#noteGap(stored);
        const event = stored.type !== 'gap' && this.#readable(stored);
        if (!event) continue;
        reached = Date.parse(event.time);
        if (start.rev === undefined && reached < start.time) break;
        if (event.rev !== revision[0]?.rev) {
          yield* joinMoves(revision);
          revision = [];
        }
        if (isChange(event)) revision.push(this.#withoutHiddenOrigin(event));
        else revision.push({ ...event, ...UNREADABLE });
      }
    } catch (error) {
      if (!hasCode(error, 'ARCHIVE_UNAVAILABLE')) throw error;
      const reason = 'older history is in the archive, which cannot be reached';
      this.note({ type: 'unreachable', paths: [''], from: iso(start.time), to: iso(reached), reason });
    }
    yield* joinMoves(revision);
  }

  note(spot: BlindSpot): void {
    if (this.#spots.size < MOST_BLIND_SPOTS) this.#spots.set(JSON.stringify(spot), spot);
  }

  /** The end of an outage that lasted at a time, or had ended at most `margin` milliseconds before. */
  outageAround(time: number, margin: number): number | undefined {
    const outages = [...this.#spots.values()].filter(({ type, from }) => type === 'outage' && Date.parse(from) <= time);
    const ends = outages.map(({ to = '' }) => Date.parse(to)).filter((end) => end + margin >= time);
    return ends.length > 0 ? Math.max(...ends) : undefined;
  }

  /** All that is not known about the paths that were read, from a time up to the moment that was asked about. */
  async blindSpots(from: number): Promise<BlindSpot[]> {
    const { registry, signal, end } = this;
    const selection = [...this.#asked];
    const until = new Date(end.time);
    const [unrecorded, open] = await Promise.all([
      registry.unrecorded(selection, { since: new Date(from), until, signal }).catch(unlessOutOfReach),
      registry.internals.gapsOpenAt(selection, { at: until, signal }),
    ]);
    for (const gap of open) this.#noteGap(gap);
    for (const path of selection.filter((each) => this.access.allows(each) && !this.access.allows(each, from))) {
      const reason = 'part of this time belongs to an earlier namespace of the same name';
      this.note({ type: 'forbidden', paths: [tableOf(path)], from: iso(0), reason });
    }
    for (const { path, reason, from: stopped = iso(0), to } of unrecorded) {
      this.note({ type: 'unrecorded', paths: [path], from: stopped, ...(to && { to }), reason });
    }
    // An archive that is away is named in any case, since `why` also looks for a few older changes.
    const relevant = [...this.#spots.values()].flatMap((spot) => {
      if (spot.type === 'unreachable') return spot;
      const overlaps = Date.parse(spot.from) <= end.time && (!spot.to || Date.parse(spot.to) >= from);
      return overlaps ? { ...spot, from: iso(Math.max(from, Date.parse(spot.from))) } : [];
    });
    return joinAlike(relevant);
  }

  /** The paths under which the caller may read something. The others are noted. */
  #permitted(paths: readonly string[]): string[] {
    const unique = [...new Set(paths)];
    for (const path of unique.filter((each) => !this.access.allows(each))) {
      this.note({
        type: 'forbidden',
        paths: [tableOf(path)],
        from: iso(0),
        reason: 'your permissions do not cover it',
      });
    }
    const permitted = unique.filter((path) => this.access.coveredUnder(path).length > 0);
    for (const path of permitted) this.#asked.add(path);
    return permitted;
  }

  #readable<T extends { key: string }>(record: T): T | undefined {
    if (this.access.readablePart) return this.access.readablePart(record);
    return this.access.allows(record.key) ? record : undefined;
  }

  #withoutHiddenOrigin(event: Event): Event {
    return event.causedBy && !this.access.allows(event.causedBy.key) ? { ...event, causedBy: undefined } : event;
  }

  /** A gap's reason is free text, which may name anything under its paths. */
  #noteGap({ paths, from, to, reason, trimmed }: Gap): void {
    const isSeenWhole = paths.every((path) => this.access.allows(path, Date.parse(from)));
    const seen = isSeenWhole ? paths : paths.flatMap((path) => this.access.coveredUnder(path, Date.parse(from)));
    if (seen.length === 0) return;
    const told = isSeenWhole ? reason : 'the history of this time is incomplete';
    this.note({ type: trimmed ? 'unrecorded' : 'outage', paths: seen, from, ...(to && { to }), reason: told });
  }
}

const UNREADABLE = { type: 'update', name: '', createRev: 0, cause: 'mirror', value: {}, previous: undefined } as const;

/** Coverage that goes by revisions cannot be dated beyond the history at hand. That history's end is noted already. */
function unlessOutOfReach(error: unknown): never[] {
  if (hasCode(error, 'HISTORY_GONE', 'ARCHIVE_UNAVAILABLE')) return [];
  throw error;
}

/** One outage or first sync leaves a blind spot for each kind. Those become one, and the newest few are kept. */
function joinAlike(spots: readonly BlindSpot[]): BlindSpot[] {
  const isNear = (a = '', b = ''): boolean => a === b || Math.abs(Date.parse(a) - Date.parse(b)) < TOGETHER_MS;
  const joined: BlindSpot[] = [];
  for (const spot of spots.toSorted((a, b) => Date.parse(a.from) - Date.parse(b.from))) {
    const alike = joined.find(
      ({ type, reason, from, to }) =>
        type === spot.type &&
        (type === 'outage' || reason === spot.reason) &&
        isNear(from, spot.from) &&
        isNear(to, spot.to),
    );
    if (!alike) joined.push({ ...spot });
    else {
      alike.paths = [...new Set([...alike.paths, ...spot.paths])].sort();
      if (spot.to && spot.to > alike.to!) alike.to = spot.to;
    }
  }
  const [lasting, past] = [joined.filter(({ to }) => !to), joined.filter(({ to }) => to)];
  return [...past, ...lasting].slice(-MOST_SHOWN);
}
