import { type Event, type Gap, type InvalidMarker, isDoneBy, type StreamEvent } from '../../events/index.ts';
import { matchesPattern } from '../../keys/path.ts';
import { isCluster, joinMoves } from '../../kinds/index.ts';
import { RELAPSE_MS } from '../explain/trouble.ts';
import { MINUTE } from '../read/history-source.ts';
import { changeOf, isConsequence, unreadableChange } from './changes.ts';
import type { Memory } from './memory.ts';
import { type Release, ReleaseTracker } from './releases.ts';
import { SETS } from './settings.ts';
import { addTo, emptyTally, mergeInto, type Tally } from './tally.ts';
import { TroubleTracker, type Turn } from './troubles.ts';
import type { NotifiedChange, NotifySettings } from './types.ts';

/** What happened close together, and is told together. Times are in milliseconds. */
export interface Batch {
  first: number;
  last: number;
  /** The changes that belong to no release. Past the limit for a minute, only `tally` has them. */
  changes: NotifiedChange[];
  tally: Tally;
  releases: Release[];
  turns: Turn[];
  gaps: Gap[];
  /** The time of the last change whose user may yet be named. */
  nameless?: number;
}

/** What is known of the present, beside the history. */
export interface Present {
  now: number;
  /** The gaps that are still open. */
  stale: readonly Gap[];
  /** Audit events or reviews are being received, so a change that has no user may still get one. */
  expectsNames: boolean;
}

/** However busy the cluster, a batch ends after this many waits. */
const LONGEST_BATCH = 6;
const [MOST_RELEASES, MOST_GAPS, MOST_CLOSING] = [5, 1000, 50];

/** Sorts a stream of revisions into one batch. It does no I/O, and goes by the times of the changes alone. */
export class Batcher {
  readonly memory: Memory;
  batch: Batch | undefined;
  readonly #settings: NotifySettings;
  readonly #present: Present;
  readonly #troubles: TroubleTracker;
  readonly #releases: ReleaseTracker;

  /** The batcher changes `memory`. */
  constructor(memory: Memory, settings: NotifySettings, present: Present) {
    this.memory = memory;
    this.#settings = settings;
    this.#present = present;
    const isBlindTo = (id: string): boolean =>
      present.stale.some(({ paths }) => paths.some((path) => matchesPattern(path.split('/'), id)));
    this.#troubles = new TroubleTracker(memory, settings, isBlindTo);
    this.#releases = new ReleaseTracker(memory.releases, settings.wait);
    memory.sent = memory.sent.filter((time) => time > memory.clock - MINUTE);
    for (const [id, time] of memory.recent) if (time < memory.clock - RELAPSE_MS) memory.recent.delete(id);
  }

  /** When the batch ends, unless more is added to it. */
  get end(): number {
    const { wait, maxPerMinute } = this.#settings;
    if (!this.batch) return Infinity;
    const { first, last, tally, turns, gaps } = this.batch;
    const end = Math.min(last + wait, first + LONGEST_BATCH * wait);
    // Once a minute's messages are used up, changes gather until there is room for one more. Bad news does not wait.
    const room = (this.memory.sent.at(-maxPerMinute) ?? -Infinity) + MINUTE;
    return tally.count > 0 && turns.length + gaps.length === 0 ? Math.max(end, room) : end;
  }

  /** Takes in one revision's events. Returns false, and takes none, if the batch has ended before them. */
  add(events: readonly StreamEvent[]): boolean {
    const times = events.map((event) => Date.parse(event.type === 'gap' ? event.to! : event.time));
    // A time from a clock that is ahead must not keep a batch open until that time comes.
    const time = Math.max(this.memory.clock, ...times.filter((each) => each <= this.#present.now));
    if (this.advance(time)) return false;
    for (const event of joinMoves(events)) {
      if (event.type === 'gap') this.#addGap(event);
      else if (event.type === 'invalid') this.#addUnreadable(event);
      else this.#addEvent(event);
      if (event.type === 'delete' && event.key.startsWith('namespace/')) {
        this.memory.closing = this.memory.closing.filter((name) => name !== event.name);
      }
    }
    return true;
  }

  /** Lets time pass, and takes in what falls due. Returns true if the batch has ended by `time`. The clock stops there. */
  advance(time: number): boolean {
    const { memory } = this;
    for (;;) {
      const [due, end] = [Math.min(this.#troubles.nextDue, this.#releases.nextDue), this.end];
      memory.clock = Math.max(memory.clock, Math.min(due, end, time));
      if (end < due && end <= time) return true;
      if (due > time) return false;
      for (const turn of this.#troubles.take(memory.clock)) this.#open().turns.push(turn);
      for (const release of this.#releases.take(memory.clock)) this.#addRelease(release);
    }
  }

  #addEvent(event: Event): void {
    const { key, release, value, previous, cause } = event;
    const { by, isSelected, query, wants } = this.#settings;
    const { clock } = this.memory;
    if (wants('health')) this.#troubles.add(event, clock);
    // What `apply` stores is told through the objects that it changes.
    if (cause === 'apply') return key.startsWith(`${SETS}/`) ? this.#releases.addStatus(event, clock) : undefined;
    if (!isSelected(key) || (query && ![value, previous].some((each) => each !== undefined && query(each)))) return;
    if (by === undefined && release === undefined && isCluster(event)) return;
    const change = changeOf(event);
    if (!change || !wants(change.type) || this.#goesWithNamespace(change)) return;
    const mayBeNamed = cause === 'mirror' && !event.user && !event.inferred && release === undefined;
    if (mayBeNamed && this.#present.expectsNames) this.#open(this.batch?.last).nameless = clock;
    if (by === undefined ? isConsequence(event) : !isDoneBy(event, by) && !this.#releases.isBy(release, by)) return;
    if (release === undefined) this.#addChange(change);
    else this.#releases.addChange(release, change, clock);
  }

  /** Whether a change is the delete of something in a namespace whose own deletion has been told. */
  #goesWithNamespace({ key, type, object }: NotifiedChange): boolean {
    if (type !== 'delete' || !object) return false;
    const { memory } = this;
    if (key.startsWith('namespace/')) memory.closing = [...memory.closing, object.name].slice(-MOST_CLOSING);
    return object.namespace !== undefined && memory.closing.includes(object.namespace);
  }

  #addUnreadable(marker: InvalidMarker): void {
    const { by, isSelected, wants } = this.#settings;
    const isWanted = isSelected(marker.key) && (wants('create') || wants('update'));
    if (isWanted && (by === undefined || isDoneBy(marker, by))) this.#addChange(unreadableChange(marker));
  }

  #addChange(change: NotifiedChange): void {
    const { changes, tally } = this.#open();
    addTo(tally, change);
    if (changes.length < this.#settings.maxPerMinute) changes.push(change);
  }

  #addRelease(release: Release): void {
    const { by, isSelected } = this.#settings;
    const isOwnNews =
      release.status === 'failed' && isSelected(`${SETS}/`) && [undefined, release.actor, release.user].includes(by);
    if (release.changes.count === 0 && !isOwnNews) return;
    const batch = this.#open(Math.max(release.last, this.batch?.last ?? 0));
    if (batch.releases.length < MOST_RELEASES) batch.releases.push(release);
    else mergeInto(batch.tally, release.changes);
  }

  #addGap({ paths, from, to, reason, trimmed }: Gap): void {
    const { gaps } = this.#open();
    if (gaps.length < MOST_GAPS) gaps.push({ paths, from, to, reason, trimmed });
  }

  /** The batch, to which something was added at the time `last`. */
  #open(last = this.memory.clock): Batch {
    const empty = { changes: [], tally: emptyTally(), releases: [], turns: [], gaps: [] };
    this.batch ??= { first: last, last, ...empty };
    return Object.assign(this.batch, { last });
  }
}
