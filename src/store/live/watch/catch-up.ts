import { SharedWork, sleep } from '../../../async/index.ts';
import type { StreamEvent } from '../../../events/index.ts';
import type { StoredRecord } from '../../core/codec/envelope.ts';
import type { Position } from '../../core/cursor.ts';
import type { Selector } from '../../core/selector.ts';
import { weightOf } from '../../journal/format/revision.ts';
import { changeFilterOf } from '../../journal/read/reader.ts';
import type { RecordParts } from '../../records/parts.ts';
import { type EventMaker, inPortions } from '../../records/read/event-maker.ts';
import { type OutsideChanges, outsideChangesOf } from './seen-deletes.ts';
import { type PortionPage, SharedReads } from './shared-reads.ts';

type Needs = Pick<RecordParts, 'etcd' | 'catalog' | 'codec' | 'journalStore' | 'reader' | 'snapshots' | 'authors'>;

/** The stored size of a portion. A subscriber holds no more of the state than this while its consumer is busy. */
const PORTION_BYTES = 64 * 1024;
/** Sorts after every path, since paths are Latin-1. */
const END_OF_STATE = '\uffff';
/** A new subscriber waits this long for others to share a read with, for each such read that is under way. */
const GATHER_MS = 100;
const LONGEST_GATHER_MS = 1000;

/** How one subscriber sees the records. */
export interface SubscriberView {
  selector: Selector;
  maker: EventMaker;
  /** Equal for subscribers who get the same events. */
  identity: string;
  sealFirst: boolean;
}

/** Some of the state: the events of the records up to the path `end`. */
export interface StatePortion {
  end: string;
  events: readonly StreamEvent[];
}

/** One past revision, which is `end`, and its events. */
export interface PastRevision extends Position, OutsideChanges {
  end: number;
  events: readonly StreamEvent[];
}

/** Reads state and history for a process's subscribers, in bounded memory. Those who want the same share one read. */
export class CatchUp {
  readonly #parts: Needs;
  readonly #reads = new SharedReads();
  readonly #starts = new SharedWork<Position>();
  /** After a fault etcd may be on another timeline, so nothing that was read before it is shared with later readers. */
  #faults = 0;

  constructor(parts: Needs) {
    this.#parts = parts;
    parts.etcd.faults$.subscribe(() => this.#faults++);
  }

  /**
   * Chooses a position, no earlier than this call, at which to read the state. Only readers of the same position can
   * share pages, so subscribers that arrive close together are given the same one.
   */
  start({ identity }: SubscriberView, signal: AbortSignal): Promise<Position> {
    return this.#starts.join(identity, signal, async (wanted, shut) => {
      const underWay = this.#reads.keys.filter((key) => key.startsWith(`state ${identity} `)).length;
      if (underWay > 0) await sleep(Math.min(underWay * GATHER_MS, LONGEST_GATHER_MS), wanted);
      shut();
      return this.#parts.journalStore.now(wanted);
    });
  }

  /** The state at `position` after the path `listed`. `floor` is the journal's, if that may be later than the position. */
  async *state(
    { selector, maker, identity }: SubscriberView,
    { position, listed, floor = 0 }: { position: Position; listed: string; floor?: number },
    signal: AbortSignal,
  ): AsyncGenerator<StatePortion> {
    const { snapshots } = this.#parts;
    let reached = listed;
    const eventOf = (stored: StoredRecord): StreamEvent | undefined => maker.stateEvent(stored, position);
    async function* open(reading: AbortSignal): AsyncGenerator<PortionPage<StatePortion>> {
      const after = reached;
      const snapshot = await snapshots.open(selector, { signal: reading }, position);
      for await (const records of snapshot.pages(after)) if (records.length > 0) yield pageOf(records, eventOf);
      yield { portions: [{ end: END_OF_STATE, events: [] }], bytes: 0 };
    }
    // A purge raises the floor, and the pages that were read before it may hold purged values.
    const key = `state ${identity} ${position.rev} ${position.batch} ${Math.max(floor, position.rev)}`;
    for await (const portion of this.#reads.read(key, listed, open, signal)) {
      if (portion.end === END_OF_STATE) return;
      reached = portion.end;
      yield portion;
    }
  }

  /** The revisions after `from`, up to the first that is at or past `through`. */
  async *replay(
    { selector, maker, identity, sealFirst }: SubscriberView,
    from: Position,
    through: number,
    signal: AbortSignal,
  ): AsyncGenerator<PastRevision> {
    const parts = this.#parts;
    // Reading the view also refreshes the catalog, so the filter covers collections defined since the watch began.
    const { state } = await parts.journalStore.view(signal);
    let reached = from;
    async function* open(reading: AbortSignal): AsyncGenerator<PortionPage<PastRevision>> {
      const filter = { ...changeFilterOf(selector), reuseBuffers: true, sealFirst };
      const source = parts.reader.read(reached, through, filter, reading);
      const requests = parts.authors.search({ isLong: true, signal: reading });
      for await (const revisions of inPortions(parts, source, reading)) {
        await parts.authors.name(revisions, requests);
        const portions = revisions.map((revision): PastRevision => {
          const { rev, batch } = revision;
          return {
            end: rev,
            rev,
            batch,
            outside: outsideChangesOf(revision).outside,
            events: maker.eventsOf(revision),
          };
        });
        yield { portions, bytes: revisions.reduce((sum, revision) => sum + weightOf(revision), 0) };
      }
    }
    const key = `history ${identity} ${sealFirst} ${state.floor} ${this.#faults}`;
    for await (const revision of this.#reads.read(key, from.rev, open, signal)) {
      reached = { rev: revision.rev, batch: revision.batch };
      yield revision;
      if (revision.rev >= through) return;
    }
  }
}

function pageOf(
  records: StoredRecord[],
  eventOf: (stored: StoredRecord) => StreamEvent | undefined,
): PortionPage<StatePortion> {
  const page: PortionPage<StatePortion> = { portions: [], bytes: 0 };
  let [events, bytes]: [StreamEvent[], number] = [[], 0];
  for (const stored of records) {
    const event = eventOf(stored);
    if (event) events.push(event);
    // An event takes some memory even if its value is tiny.
    bytes += 200 + stored.bytes.length + (stored.body?.length ?? 0);
    if (bytes < PORTION_BYTES && stored !== records.at(-1)) continue;
    page.portions.push({ end: stored.path, events: Object.freeze(events) });
    page.bytes += bytes;
    [events, bytes] = [[], 0];
  }
  return page;
}
