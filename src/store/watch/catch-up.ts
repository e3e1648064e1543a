import { SharedWork } from '../../async/shared-work.ts';
import { sleep } from '../../async/timing.ts';
import type { Stored } from '../codec/envelope.ts';
import type { Context } from '../context.ts';
import type { Position } from '../cursor.ts';
import type { StreamEvent } from '../events.ts';
import type { JournalReader } from '../journal/reader.ts';
import { weightOf } from '../journal/revision.ts';
import type { Selector } from '../query/selector.ts';
import { type EventMaker, inPortions } from '../read/event-maker.ts';
import { scopeOf, type Snapshots } from '../read/snapshot.ts';
import { type Noted, notedOf } from './seen-deletes.ts';
import { type Page, SharedReads } from './shared-reads.ts';

/** Of stored records. This is all that a subscriber holds of the state while its consumer is busy. */
const PORTION_BYTES = 64 * 1024;
/** Sorts after every path, since paths are Latin-1. */
const END_OF_STATE = '\uffff';
/** For each state of its selection that is being read already, a new subscriber waits this long for company. */
const GATHER_MS = 100;
const LONGEST_GATHER_MS = 1000;

/** How one subscriber sees the records. */
export interface Sight {
  selector: Selector;
  maker: EventMaker;
  /** Equal for subscribers who get the same events. */
  identity: string;
}

/** Some of the state: the events of the records up to the path `end`. */
export interface StatePortion {
  end: string;
  events: readonly StreamEvent[];
}

/** One past revision, which is `end`, and its events. */
export interface PastRevision extends Position, Noted {
  end: number;
  events: readonly StreamEvent[];
}

/** Reads state and history for a process's subscribers: in bounded memory, and once for those who want the same. */
export class CatchUp {
  readonly #context: Context;
  readonly #journal: JournalReader;
  readonly #reads = new SharedReads();
  readonly #starts = new SharedWork<Position>();
  /** After a fault etcd may be on another timeline, so nothing that was read before it is shared with later readers. */
  #faults = 0;

  constructor(context: Context, journal: JournalReader) {
    this.#context = context;
    this.#journal = journal;
    context.etcd.faults$.subscribe(() => this.#faults++);
  }

  /**
   * A position, no earlier than this call, at which to read the state. Only readers of one position can share pages,
   * so a crowd that arrives during writes is gathered at a few.
   */
  start({ identity }: Sight, signal: AbortSignal): Promise<Position> {
    return this.#starts.join(identity, signal, async (wanted, shut) => {
      const underWay = this.#reads.keys.filter((key) => key.startsWith(`state ${identity} `)).length;
      if (underWay > 0) await sleep(Math.min(underWay * GATHER_MS, LONGEST_GATHER_MS), wanted);
      shut();
      return this.#journal.log.now(wanted);
    });
  }

  /** The state at `position` after the path `listed`. `floor` is the journal's, if that may be later than the position. */
  async *state(
    snapshots: Snapshots,
    { selector, maker, identity }: Sight,
    { position, listed, floor = 0 }: { position: Position; listed: string; floor?: number },
    signal: AbortSignal,
  ): AsyncGenerator<StatePortion> {
    let reached = listed;
    const eventOf = (stored: Stored): StreamEvent | undefined => maker.stateEvent(stored, position);
    async function* open(reading: AbortSignal): AsyncGenerator<Page<StatePortion>> {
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
    { selector, maker, identity }: Sight,
    from: Position,
    through: number,
    signal: AbortSignal,
  ): AsyncGenerator<PastRevision> {
    const [context, journal] = [this.#context, this.#journal];
    // This also makes sure that collections defined since the watch began are among those that the index is asked for.
    const { state } = await journal.log.view(signal);
    let reached = from;
    async function* open(reading: AbortSignal): AsyncGenerator<Page<PastRevision>> {
      const source = journal.read(reached, through, { ...scopeOf(selector), borrows: true }, reading);
      for await (const revisions of inPortions(context, source, reading)) {
        const portions = revisions.map((revision): PastRevision => {
          const { rev, batch } = revision;
          return { end: rev, rev, batch, outside: notedOf(revision).outside, events: maker.eventsOf(revision) };
        });
        yield { portions, bytes: revisions.reduce((sum, revision) => sum + weightOf(revision), 0) };
      }
    }
    const key = `history ${identity} ${state.floor} ${this.#faults}`;
    for await (const revision of this.#reads.read(key, from.rev, open, signal)) {
      reached = { rev: revision.rev, batch: revision.batch };
      yield revision;
      if (revision.rev >= through) return;
    }
  }
}

function pageOf(records: Stored[], eventOf: (stored: Stored) => StreamEvent | undefined): Page<StatePortion> {
  const page: Page<StatePortion> = { portions: [], bytes: 0 };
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
