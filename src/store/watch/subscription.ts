import type { Observable } from 'rxjs';
import { onAbort } from '../../async/abort.ts';
import { backoff, pause } from '../../async/timing.ts';
import { AnnalsError, hasCode, messageOf } from '../../errors/index.ts';
import type { Selection } from '../../keys/index.ts';
import type { Context } from '../context.ts';
import { type Cursor, formatCursor, parseCursor, type Position } from '../cursor.ts';
import { checkWhole } from '../errors.ts';
import { isTransient } from '../etcd/errors.ts';
import type { StalePart, StateEvent, StreamEvent } from '../events.ts';
import type { LogView } from '../journal/log.ts';
import type { JournalReader } from '../journal/reader.ts';
import type { Revision } from '../journal/revision.ts';
import type { WatchOptions } from '../options.ts';
import { Selector } from '../query/selector.ts';
import { compileQuery, type Predicate } from '../query/where.ts';
import { EventMaker } from '../read/event-maker.ts';
import { openGaps, partsOf } from '../read/freshness.ts';
import { past, resumeFrom } from '../read/history.ts';
import type { Snapshots } from '../read/snapshot.ts';
import type { Sight } from './catch-up.ts';
import type { ConnectionStatus } from './health.ts';
import type { Hub } from './hub.ts';
import { type Noted, notedOf, SeenDeletes } from './seen-deletes.ts';
import type { Upstream } from './upstream.ts';

/** What all subscriptions of a connection draw on. */
export interface Sources {
  context: Context;
  journal: JournalReader;
  snapshots: Snapshots;
  hub: Hub;
  status$: Observable<ConnectionStatus>;
}

/** Where a subscription delivers. */
export interface Sink {
  /** One revision's events, or a portion of the state, or a marker. Nothing more comes until a returned promise settles. */
  events(events: readonly StateEvent[]): void | Promise<void>;
  /** Its starting point is fixed: whatever is written from now on will be delivered. */
  ready?(): void;
  /** All events up to here have been delivered. */
  progress?(position: Position): void;
  /** What it holds is of no use, for this reason: an `initial` watch then begins with a `reset`. */
  resetReason?: string | undefined;
}

/** Each revision's events by selection, so that subscribers with the same one are handed the same objects. */
const madeOnce = new WeakMap<Revision, Map<string, StreamEvent[]>>();
let queries = 0;

/** One subscriber's way through state, journal and live feed. It holds a position, never a queue. */
export class Subscription {
  readonly #sources: Sources;
  readonly #options: WatchOptions;
  readonly #sink: Sink;
  readonly #signal: AbortSignal;
  readonly #deletes: SeenDeletes;
  #sight!: Sight;
  /** A query may be any function, so a subscriber with one shares no events. */
  #hasQuery = false;
  /** Where it stands, once that is known. */
  #cursor: Cursor | undefined;
  #upstream: Upstream | undefined;
  #wanted = 0;
  #isReady = false;
  /** Reading a signal's own flag would cost more than the rest of a delivery. */
  #aborted = false;
  #stale: readonly StalePart[] = [];
  #newlyStale: StalePart[] = [];

  constructor(sources: Sources, options: WatchOptions, sink: Sink, signal: AbortSignal) {
    this.#sources = sources;
    this.#deletes = new SeenDeletes(sources.journal.log);
    this.#options = options;
    this.#sink = sink;
    this.#signal = signal;
  }

  /** Makes `progress` reach `rev` even if no selected record changes by then. */
  advanceTo(rev: number): void {
    this.#wanted = Math.max(this.#wanted, rev);
    this.#upstream?.advanceTo(rev);
  }

  /** Delivers until the signal aborts, and then rejects with its reason. */
  async run(selection: Selection): Promise<never> {
    const { context, status$ } = this.#sources;
    const { after, rev, initial, aliases } = this.#options;
    checkWhole('rev', rev);
    if (rev !== undefined && (after !== undefined || initial)) {
      throw new AnnalsError('INVALID', 'rev cannot be combined with after or initial. Give one starting point.');
    }
    const query: Predicate | undefined = compileQuery(this.#options);
    this.#cursor = after === undefined ? undefined : parseCursor(after);
    const selector = await Selector.of(context, selection, { aliases });
    const maker = new EventMaker(context, selector, query, true);
    this.#sight = { selector, maker, identity: query ? `query ${++queries}` : selector.identity };
    this.#hasQuery = query !== undefined;
    const health = status$.subscribe(({ stale }) => this.#noticeStale(stale.flatMap(partsOf)));
    const release = onAbort(this.#signal, () => {
      this.#aborted = true;
      this.#upstream?.wake();
    });
    try {
      if (this.#sink.resetReason !== undefined) await this.#reset(this.#sink.resetReason);
      for (let failures = 0; ;) {
        await this.#follow().catch((error: unknown) => this.#recoverFrom(error, failures++));
      }
    } finally {
      release();
      health.unsubscribe();
    }
  }

  async #recoverFrom(error: unknown, failures: number): Promise<void> {
    this.#signal.throwIfAborted();
    if (isTransient(error) && this.#isReady) return pause(backoff(failures), this.#signal);
    if (!this.#options.initial || !hasCode(error, 'HISTORY_GONE', 'TIMELINE_ENDED')) throw error;
    await this.#reset(messageOf(error));
  }

  /** Tells the subscriber to forget what it holds, and moves to the start of a new state. */
  async #reset(reason: string): Promise<void> {
    for (let tries = 0; ; tries++) {
      try {
        this.#cursor = { ...(await this.#sources.hub.catchUp.start(this.#sight, this.#signal)), listed: '' };
        break;
      } catch (failure) {
        if (!isTransient(failure) || !this.#isReady) throw failure;
        await pause(backoff(tries), this.#signal);
      }
    }
    // One who iterates may await `ready` before taking the first event.
    this.#becomeReady();
    const { rev } = this.#cursor;
    await this.#sink.events([Object.freeze({ type: 'reset', rev, cursor: formatCursor(this.#cursor), reason })]);
  }

  async #follow(): Promise<never> {
    const { journal, hub } = this.#sources;
    const signal = this.#signal;
    const { rev, initial } = this.#options;
    let position: Position;
    let view: LogView | undefined;
    if (this.#cursor) {
      position = await resumeFrom(journal, this.#cursor, signal);
      view = await journal.log.view(signal);
    } else if (rev === undefined) {
      position = await (initial ? hub.catchUp.start(this.#sight, signal) : journal.log.now(signal));
      this.#cursor = initial ? { ...position, listed: '' } : position;
    } else {
      ({ position, view } = await journal.resolve({ rev, signal }));
      this.#cursor = position;
    }
    this.#becomeReady();
    if (this.#cursor.listed !== undefined) await this.#deliverState(position, this.#cursor.listed, view?.state.floor);

    // The journal replays far faster than etcd catches a watch up. Below its floor, an upstream may hold purged values.
    const range = this.#sight.selector.cover;
    const replayTo = (hub.find(range) ? view?.state.floor : view?.sealed.rev) ?? 0;
    if (position.rev < replayTo) position = await this.#replay(position, replayTo);
    const upstream = (this.#upstream = hub.join(range, position));
    try {
      upstream.advanceTo(this.#wanted);
      return await this.#followLive(upstream, position);
    } finally {
      this.#upstream = undefined;
      hub.leave(upstream);
    }
  }

  async #followLive(upstream: Upstream, start: Position): Promise<never> {
    for (let position = start; ;) {
      if (this.#aborted) throw this.#signal.reason;
      if (position.rev < upstream.oldest.rev) position = await this.#replay(position, upstream.oldest.rev);
      else if (position.rev < upstream.newest.rev) {
        const { newest } = upstream;
        for (const revision of upstream.after(position.rev)) {
          const delivering = this.#deliver(notedOf(revision), this.#liveEventsOf(revision));
          if (delivering) await delivering;
        }
        this.#reach((position = newest));
      } else if (upstream.failure !== undefined) {
        // Its position may be older than ours, so its verdict need not hold for us.
        if (position.rev === upstream.newest.rev) throw upstream.failure;
        return await this.#follow();
      } else if (this.#newlyStale.length > 0 && this.#cursor?.inside === undefined) {
        // Not from inside a revision: the marker's cursor would then lie before events that were delivered.
        const markers = this.#sight.maker.gapMarkers(openGaps(this.#newlyStale.splice(0)), position);
        if (markers.length > 0) await this.#sink.events(markers);
      } else await upstream.changed();
    }
  }

  async #deliverState(position: Position, listed: string, floor: number | undefined): Promise<void> {
    const { hub, snapshots } = this.#sources;
    const portions = hub.catchUp.state(snapshots, this.#sight, { position, listed, floor }, this.#signal);
    for await (const { events, end } of portions) {
      if (this.#aborted) throw this.#signal.reason;
      if (events.length > 0) await this.#sink.events(events);
      this.#cursor = { ...position, listed: end };
    }
    const synced = Object.freeze({ type: 'synced', rev: position.rev, cursor: formatCursor(position) });
    if (this.#options.initial) await this.#sink.events([synced]);
    this.#reach(position);
  }

  async #replay(from: Position, through: number): Promise<Position> {
    let position = from;
    for await (const revision of this.#sources.hub.catchUp.replay(this.#sight, from, through, this.#signal)) {
      await this.#deliver(revision, revision.events);
      this.#reach((position = { rev: revision.rev, batch: revision.batch }));
    }
    return position;
  }

  #deliver(revision: Noted, all: readonly StreamEvent[]): void | Promise<void> {
    const events = this.#deletes.news(past(all, this.#cursor), revision);
    if (events.length === 0) return undefined;
    if (this.#aborted) throw this.#signal.reason;
    this.#sources.context.meter.count('events', events.length);
    return this.#sink.events(events);
  }

  #liveEventsOf(revision: Revision): StreamEvent[] {
    const { maker, identity } = this.#sight;
    if (this.#hasQuery) return maker.eventsOf(revision, true);
    let made = madeOnce.get(revision);
    if (!made) madeOnce.set(revision, (made = new Map()));
    let events = made.get(identity);
    if (!events) made.set(identity, (events = maker.eventsOf(revision, true)));
    return events;
  }

  #becomeReady(): void {
    if (!this.#isReady) this.#sink.ready?.();
    this.#isReady = true;
  }

  #reach(position: Position): void {
    this.#cursor = position;
    this.#sink.progress?.(position);
  }

  #noticeStale(stale: readonly StalePart[]): void {
    const isIn =
      (list: readonly StalePart[]) =>
      (one: StalePart): boolean =>
        list.some(({ path }) => path === one.path);
    const unreported = isIn(this.#newlyStale);
    this.#newlyStale = stale.filter((one) => unreported(one) || !isIn(this.#stale)(one));
    this.#stale = stale;
    if (this.#newlyStale.length > 0) this.#upstream?.wake();
  }
}
