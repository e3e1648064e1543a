import type { Cause, Event, GapMarker, StreamEvent } from '../../../events/index.ts';
import type { Definition } from '../../../keys/index.ts';
import { nameOf } from '../../../keys/path.ts';
import type { Predicate } from '../../../query/index.ts';
import { addProvenance, type Codec, type Decodable, type Decoded } from '../../core/codec/codec.ts';
import { chunkRefOf, type Meta, type StoredRecord } from '../../core/codec/envelope.ts';
import { deepFreeze } from '../../core/codec/json.ts';
import { formatCursor, orderOf, type Position } from '../../core/cursor.ts';
import type { CoreParts } from '../../core/parts.ts';
import type { Selector } from '../../core/selector.ts';
import { gapsWithin, type JournalGap } from '../../journal/format/gap.ts';
import type { RecordChange, Revision } from '../../journal/format/revision.ts';
import { deferPrevious, deferrable } from './lazy-previous.ts';

type Needs = Pick<CoreParts, 'catalog' | 'codec'>;

type Draft = { -readonly [Field in keyof Event]: Event[Field] };

/** What the subscribers of one process have decoded, so that each record is parsed once. */
const decodedOnce = new WeakMap<Decodable, Map<Definition, Decoded>>();

/** Where an event stands within its revision. Gaps come last. */
export function placeOf(event: StreamEvent, index: number): string {
  return event.type === 'gap' ? `2${String(index).padStart(8, '0')}` : orderOf(event.type === 'delete', event.key);
}

/**
 * Passes revisions on once their new collections and large values have been fetched. A few small references may stand
 * for gigabytes, so a portion ends after each revision that has a large value.
 */
export async function* inPortions(
  { codec, catalog }: Needs,
  source: AsyncIterable<Revision[]>,
  signal?: AbortSignal,
): AsyncGenerator<Revision[]> {
  for await (const revisions of source) {
    if (revisions.some(({ changes }) => changes.some(({ path }) => !catalog.definitionOf(path))))
      await catalog.refresh();
    let portion: Revision[] = [];
    for (const revision of revisions) {
      if (!revision.changes.some(({ record, previous }) => isChunked(record) || isChunked(previous))) {
        portion.push(revision);
        continue;
      }
      // The large values are fetched into copies, so that they are released with the portion.
      const changes = revision.changes.map((change) => ({
        ...change,
        record: change.record && { ...change.record },
        previous: change.previous && { ...change.previous },
      }));
      await codec.fetchChunks(
        changes.flatMap(({ record, previous }) => [record, previous]),
        signal,
      );
      yield [...portion, { ...revision, changes }];
      portion = [];
    }
    if (portion.length > 0) yield portion;
  }
}

function isChunked(stored: StoredRecord | undefined): boolean {
  return stored !== undefined && chunkRefOf(stored.bytes) !== undefined;
}

/**
 * Turns revisions into the events that one selection sees. A record that comes into view, by a move or by meeting the
 * query, is a create; one that goes out of view is a delete.
 */
export class EventMaker {
  readonly #codec: Pick<Codec, 'decode'>;
  readonly #selector: Selector;
  readonly #query: Predicate | undefined;
  readonly #frozen: boolean;

  /** With `frozen`, events and values are frozen, as several subscribers may hold the same ones. */
  constructor(
    { codec }: { codec: Pick<Codec, 'decode'> },
    selector: Selector,
    query: Predicate | undefined,
    frozen: boolean,
  ) {
    this.#codec = codec;
    this.#selector = selector;
    this.#query = query;
    this.#frozen = frozen;
  }

  /** `shared` says that other subscribers are given this very revision, and may have decoded it. */
  eventsOf(revision: Revision, shared = false): StreamEvent[] {
    const events: StreamEvent[] = [];
    for (const change of revision.changes) {
      const event = this.#eventOf(change, revision, shared);
      if (event) events.push(event);
    }
    if (events.length > 1) events.sort(inOrder);
    for (const gap of revision.gaps ?? []) events.push(...this.gapMarkers([gap], revision, false));
    const whole = formatCursor({ rev: revision.rev, batch: revision.batch });
    events.forEach((event, index) => {
      const cursor =
        index === events.length - 1
          ? whole
          : formatCursor({ rev: revision.rev, batch: revision.batch, inside: placeOf(event, index) });
      (event as { cursor: string }).cursor = cursor;
      if (this.#frozen) Object.freeze(event);
    });
    return events;
  }

  /** A record of the state at `position`, as the create that a watch begins with. */
  stateEvent(stored: StoredRecord, { rev, batch }: Position): StreamEvent | undefined {
    const change = { path: stored.path, record: stored, previous: undefined };
    const event = this.#eventOf(change, { rev: stored.rev, own: undefined, time: new Date().toISOString() });
    return event && Object.freeze({ ...event, cursor: formatCursor({ rev, batch, listed: stored.path }) });
  }

  /** The gaps that concern the selection, each cut down to the paths that do. */
  gapMarkers(gaps: readonly JournalGap[], { rev, batch }: Position, frozen = this.#frozen): GapMarker[] {
    return gapsWithin(gaps, (path) => this.#selector.touches(path)).map((gap) => {
      const marker: GapMarker = { type: 'gap', ...gap, rev, cursor: formatCursor({ rev, batch }) };
      if (this.#frozen) Object.freeze(gap.paths);
      return frozen ? deepFreeze(marker) : marker;
    });
  }

  #eventOf(
    change: RecordChange,
    revision: { rev: number; own: boolean | undefined; time: string },
    shared = false,
  ): StreamEvent | undefined {
    const { path, record, previous } = change;
    const match = this.#selector.match(path);
    if (!match) return undefined;
    const isVisible = (decoded: Decoded | undefined): decoded is Decoded =>
      decoded !== undefined &&
      (match.aliases || decoded.meta.aliasOf === undefined) &&
      (!this.#query || decoded.invalid !== undefined || this.#query(decoded.value));
    const { definition } = match;
    const now = record && this.#decode(record, definition, shared);
    const is = isVisible(now);
    const deferred = is && previous && !shared && !this.#query ? deferrable(previous) : undefined;
    const before = previous && deferred === undefined ? this.#decode(previous, definition, shared) : undefined;
    // A delete may lack its previous value, if the record was an outside edit that nobody saw.
    const was = deferred !== undefined || isVisible(before) || (!record && !previous);
    if (!is && !was) return undefined;

    const own = revision.own ?? now?.meta.time !== undefined;
    const stamp: Meta = own ? (now?.meta ?? change.stamp ?? {}) : {};
    const { rev } = revision;
    const time = stamp.time ?? revision.time;
    if (is && now.invalid) return { type: 'invalid', ...now.invalid, rev, cursor: '', time, actor: stamp.actor };

    const outside: Cause = !record && previous?.leased ? 'expiry' : 'outside';
    // V8 may allocate a filled literal in its old heap. The classes in journal/format/table.ts say what that costs.
    const event = {} as Draft;
    event.type = !is ? 'delete' : was ? 'update' : 'create';
    event.key = path;
    event.name = nameOf(path);
    event.rev = rev;
    event.createRev = (record ?? previous)?.createRev ?? 0;
    event.cursor = '';
    event.time = time;
    event.actor = stamp.actor;
    event.cause = own ? (stamp.cause ?? 'write') : outside;
    if (is) event.value = now.value;
    if (deferred !== undefined) deferPrevious(event, previous!, deferred, this.#valueReader(definition));
    else if (was) event.previous = before?.value;
    const encrypted = now?.encrypted === true || before?.encrypted === true;
    addProvenance(event, stamp, encrypted, (is ? now : before)?.meta ?? {});
    if (change.authorship) Object.assign(event, this.#frozen ? deepFreeze(change.authorship) : change.authorship);
    if (is && stamp.ttl !== undefined) event.ttl = stamp.ttl;
    if (stamp.firstSeen && !was) event.firstSeen = true;
    if (stamp.movedFrom !== undefined) event.movedFrom = stamp.movedFrom;
    if (stamp.movedTo !== undefined) event.movedTo = stamp.movedTo;
    const interval = change.inferred ?? stamp.inferred;
    if (interval) Object.assign(event, { inferred: true, interval: Object.freeze({ ...interval }) });
    return event as Event;
  }

  /** This is a separate method so that the function which it returns does not keep the whole change in memory. */
  #valueReader(definition: Definition): (stored: Decodable) => unknown {
    return (stored) => this.#decode(stored, definition).value;
  }

  #decode(stored: Decodable, definition: Definition, shared = false): Decoded {
    if (!shared) {
      const decoded = this.#codec.decode(stored, definition);
      if (this.#frozen) deepFreeze(decoded.value);
      return decoded;
    }
    let known = decodedOnce.get(stored);
    if (!known) decodedOnce.set(stored, (known = new Map()));
    if (!known.has(definition)) known.set(definition, this.#decode(stored, definition));
    return known.get(definition)!;
  }
}

function inOrder(a: StreamEvent, b: StreamEvent): number {
  const [first, second] = [a, b] as [Event, Event];
  return Number(second.type === 'delete') - Number(first.type === 'delete') || (first.key < second.key ? -1 : 1);
}
