import { abortable, backoff, childOf, onAbort, pause, retry } from '../../../async/index.ts';
import { AnnalsError, checkWhole, hasCode, messageOf } from '../../../errors/index.ts';
import type { StalePart, StateEvent, StreamEvent } from '../../../events/index.ts';
import type { Selection } from '../../../keys/index.ts';
import { compileQuery, type Predicate } from '../../../query/index.ts';
import { metaOf, type Stamp } from '../../core/codec/envelope.ts';
import { type Cursor, formatCursor, parseCursor, type Position } from '../../core/cursor.ts';
import { isTransientFault } from '../../core/etcd/errors.ts';
import type { WatchOptions } from '../../core/options.ts';
import { Selector } from '../../core/selector.ts';
import { openGaps, partsOf } from '../../core/sources.ts';
import type { Revision } from '../../journal/format/revision.ts';
import type { JournalView } from '../../journal/read/journal-store.ts';
import { EventMaker } from '../../records/read/event-maker.ts';
import { eventsAfter } from '../../records/read/history.ts';
import type { LiveParts } from '../parts.ts';
import type { SubscriberView } from './catch-up.ts';
import { type OutsideChanges, outsideChangesOf, SeenDeletes } from './seen-deletes.ts';
import type { Upstream } from './upstream.ts';

type Needs = Pick<LiveParts, 'catalog' | 'codec' | 'meter' | 'closing' | 'journalStore' | 'reader' | 'hub' | 'status$'>;

/** Where a subscription delivers. */
export interface WatchSink {
  /** One revision's events, or a portion of the state, or a marker. Nothing more comes until a returned promise settles. */
  events(events: readonly StateEvent[]): void | Promise<void>;
  /** Called when the starting point is fixed. Whatever is written from then on will be delivered. */
  ready?(): void;
  /** All events up to here have been delivered. */
  progress?(position: Position): void;
  /** Why the subscriber's state is of no use. An `initial` watch then begins with a `reset` that says so. */
  resetReason?: string | undefined;
  /** Leave out the markers of gaps that are still open. They have no place of their own in history. */
  skipOpenGaps?: boolean;
  /** Deliver an expiry or an outside edit only once it is sealed, and fail if it cannot be. Its revision is then final. */
  sealFirst?: boolean;
  /** Picks writes that the subscriber has no use for. A live revision that has only such writes is not decoded, and no user is looked up. */
  ignores?(stamp: Stamp): boolean;
}

/** Each revision's events by selection, so that subscribers with the same one are handed the same objects. */
const madeOnce = new WeakMap<Revision, Map<string, StreamEvent[]>>();
let queries = 0;

/** Takes one subscriber through the state, the journal and then live changes. It holds a position, never a queue. */
class Subscription {
  readonly #parts: Needs;
  readonly #options: WatchOptions;
  readonly #sink: WatchSink;
  readonly #signal: AbortSignal;
  readonly #deletes: SeenDeletes;
  #view!: SubscriberView;
  /** A query may be any function, so a subscriber that has a query shares no events with others. */
  #hasQuery = false;
  /** How far the subscriber has come, once that is known. */
  #cursor: Cursor | undefined;
  #upstream: Upstream | undefined;
  #wanted = 0;
  #isReady = false;
  /** Reading a signal's own flag would cost more than the rest of a delivery. */
  #aborted = false;
  #stale: readonly StalePart[] = [];
  #newlyStale: StalePart[] = [];

  constructor(parts: Needs, options: WatchOptions, sink: WatchSink, signal: AbortSignal) {
    this.#parts = parts;
    this.#deletes = new SeenDeletes(parts.journalStore);
    this.#options = options;
    this.#sink = sink;
    this.#signal = signal;
  }

  advanceTo(rev: number): void {
    this.#wanted = Math.max(this.#wanted, rev);
    this.#upstream?.advanceTo(rev);
  }

  /** Delivers until the signal aborts, and then rejects with its reason. */
  async run(selection: Selection): Promise<never> {
    const parts = this.#parts;
    const { after, rev, initial, aliases } = this.#options;
    checkWhole('rev', rev);
    if (rev !== undefined && (after !== undefined || initial)) {
      throw new AnnalsError('INVALID', 'rev cannot be combined with after or initial. Give one starting point.');
    }
    const query: Predicate | undefined = compileQuery(this.#options);
    this.#cursor = after === undefined ? undefined : parseCursor(after);
    const selector = await Selector.of(parts.catalog, selection, { aliases });
    const maker = new EventMaker(parts, selector, query, true);
    const identity = query ? `query ${++queries}` : selector.identity;
    this.#view = { selector, maker, identity, sealFirst: this.#sink.sealFirst ?? false };
    this.#hasQuery = query !== undefined;
    const health = parts.status$.subscribe(({ stale }) => this.#noticeStale(stale.flatMap(partsOf)));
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
    if (isTransientFault(error) && this.#isReady) return pause(backoff(failures), this.#signal);
    if (!this.#options.initial || !hasCode(error, 'HISTORY_GONE', 'TIMELINE_ENDED', 'ARCHIVE_UNAVAILABLE')) throw error;
    await this.#reset(messageOf(error));
  }

  /** Tells the subscriber to forget what it holds, and moves to the start of a new state. */
  async #reset(reason: string): Promise<void> {
    const when = (error: unknown): boolean => isTransientFault(error) && this.#isReady;
    const signal = this.#signal;
    const start = await retry(() => this.#parts.hub.catchUp.start(this.#view, signal), { when, signal });
    this.#cursor = { ...start, listed: '' };
    // A caller that iterates may await `ready` before it takes the first event.
    this.#becomeReady();
    const { rev } = this.#cursor;
    await this.#sink.events([Object.freeze({ type: 'reset', rev, cursor: formatCursor(this.#cursor), reason })]);
  }

  async #follow(): Promise<never> {
    const { reader, journalStore, hub } = this.#parts;
    const signal = this.#signal;
    const { rev, initial } = this.#options;
    let position: Position;
    let view: JournalView | undefined;
    if (this.#cursor) {
      position = await reader.resumeFrom(this.#cursor, signal);
      view = await journalStore.view(signal);
    } else if (rev === undefined) {
      position = await (initial ? hub.catchUp.start(this.#view, signal) : journalStore.now(signal));
      this.#cursor = initial ? { ...position, listed: '' } : position;
    } else {
      ({ position, view } = await reader.resolve({ rev, signal }));
      this.#cursor = position;
    }
    this.#becomeReady();
    if (this.#cursor.listed !== undefined) await this.#deliverState(position, this.#cursor.listed, view?.state.floor);

    // The journal replays far faster than etcd catches a watch up. Below its floor, an upstream may hold purged values.
    const { selector, sealFirst } = this.#view;
    const replayTo = (hub.find(selector.cover, sealFirst) ? view?.state.floor : view?.sealed.rev) ?? 0;
    if (view || initial) position = await this.#replay(position, replayTo);
    const upstream = (this.#upstream = hub.join(selector.cover, position, sealFirst));
    upstream.needsUsers ||= !this.#sink.ignores;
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
          const delivering = this.#deliver(outsideChangesOf(revision), this.#liveEventsOf(revision));
          if (delivering) await delivering;
        }
        this.#reach((position = newest));
      } else if (upstream.failure !== undefined) {
        // The shared watch may have started earlier than this subscriber, so its error may not apply here.
        if (position.rev === upstream.newest.rev) throw upstream.failure;
        return await this.#follow();
      } else if (this.#newlyStale.length > 0 && this.#cursor?.inside === undefined) {
        // No marker is sent from inside a revision, since its cursor would lie before events already delivered.
        const markers = this.#view.maker.gapMarkers(openGaps(this.#newlyStale.splice(0)), position);
        if (markers.length > 0) await this.#sink.events(markers);
      } else await upstream.changed();
    }
  }

  async #deliverState(position: Position, listed: string, floor: number | undefined): Promise<void> {
    const { hub } = this.#parts;
    const portions = hub.catchUp.state(this.#view, { position, listed, floor }, this.#signal);
    for await (const { events, end } of portions) {
      if (this.#aborted) throw this.#signal.reason;
      if (events.length > 0) await this.#sink.events(events);
      this.#cursor = { ...position, listed: end };
    }
    const synced = Object.freeze({ type: 'synced', rev: position.rev, cursor: formatCursor(position) });
    if (this.#options.initial) await this.#sink.events([synced]);
    this.#reach(position);
  }

  /** Delivers the journal up to `least`, and on to a position from which an upstream can take over without a hole. */
  async #replay(from: Position, least: number): Promise<Position> {
    const { hub, reader, journalStore } = this.#parts;
    const signal = this.#signal;
    for (let [position, through] = [from, least]; ; through = (await journalStore.now(signal)).rev) {
      const revisions = position.rev < through ? hub.catchUp.replay(this.#view, position, through, signal) : [];
      for await (const revision of revisions) {
        await this.#deliver(revision, revision.events);
        this.#reach((position = { rev: revision.rev, batch: revision.batch }));
      }
      if (!(await reader.isCompacted(position.rev, signal))) return position;
    }
  }

  #deliver(revision: OutsideChanges, all: readonly StreamEvent[]): void | Promise<void> {
    const events = this.#deletes.unseen(eventsAfter(all, this.#cursor), revision);
    if (events.length === 0) return undefined;
    if (this.#aborted) throw this.#signal.reason;
    this.#parts.meter.count('events', events.length);
    return this.#sink.events(events);
  }

  #liveEventsOf(revision: Revision): StreamEvent[] {
    const { maker, identity } = this.#view;
    if (this.#isIgnored(revision)) return [];
    if (this.#hasQuery) return maker.eventsOf(revision, true);
    let made = madeOnce.get(revision);
    if (!made) madeOnce.set(revision, (made = new Map()));
    let events = made.get(identity);
    if (!events) made.set(identity, (events = maker.eventsOf(revision, true)));
    return events;
  }

  #isIgnored({ own, gaps, changes }: Revision): boolean {
    const sink = this.#sink;
    if (!sink.ignores || !own || gaps) return false;
    return changes.every(({ record, stamp }) => sink.ignores!(record ? metaOf(record.bytes) : (stamp ?? {})));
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
    if (this.#sink.skipOpenGaps) return;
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

/** A watch that delivers straight to a sink. */
export interface DirectWatch {
  /** Makes the sink's `progress` reach `rev`, even if no selected record changes by then. */
  advanceTo(rev: number): void;
  /** Rejects with the failure, with the signal's reason, or with `CLOSED`. */
  ended: Promise<never>;
}

export function watchDirectly(parts: Needs, selection: Selection, options: WatchOptions, sink: WatchSink): DirectWatch {
  const life = childOf(parts.closing, options.signal);
  const subscription = new Subscription(parts, options, sink, life.signal);
  const ended = abortable(subscription.run(selection), life.signal).finally(() => life.abort());
  return { ended, advanceTo: (rev) => subscription.advanceTo(rev) };
}
