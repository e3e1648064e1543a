import { hasCode } from '../../errors/index.ts';
import type { Gap, StreamEvent } from '../../events/index.ts';
import type { Point, Registry } from '../../store/index.ts';
import { iso } from '../read/history-source.ts';
import { Batcher, type Present } from './batch.ts';
import { emptyMemory, type Memory } from './memory.ts';
import { resolveSettings } from './settings.ts';
import { tellChanges } from './tell-changes.ts';
import { digestOf, gapMessage, tellGaps } from './tell-gaps.ts';
import { tellHealth } from './tell-health.ts';
import type { Notification, NotifyOptions, NotifySettings } from './types.ts';
import { type Draft, finish } from './wording.ts';

/** A place in history, with what is remembered of all before it. */
export interface Place {
  cursor: string;
  memory: Memory;
}

/** What lay between one place and the next. */
export interface Step {
  place: Place;
  messages: Notification[];
  /** Whether any event lay there. */
  hasEvents: boolean;
  /** Set once history has nothing more to give for now. It is the time before which another step is of no use. */
  idleUntil?: number;
}

/** By default, the API server sends its audit events up to 30 seconds late. */
const NAMING_MS = 35_000;
/** The mirror must have been blind for this many waits. A restart or a change of leader takes less. */
const BLIND_WAITS = 3;

async function* byRevision(events: AsyncIterable<StreamEvent>): AsyncGenerator<StreamEvent[]> {
  const revision: StreamEvent[] = [];
  for await (const event of events) {
    if (revision.length > 0 && revision[0]!.rev !== event.rev) yield revision.splice(0);
    revision.push(event);
  }
  if (revision.length > 0) yield revision;
}

/**
 * Turns history into messages, a batch at a time. It reads history rather than a watch, because a user's name may arrive
 * after the change.
 */
export class Feed {
  readonly #registry: Registry;
  readonly #settings: NotifySettings;
  /** The open gaps as last seen, and since when they have been the same. */
  #stale = { digest: '', since: 0 };

  constructor(registry: Registry, settings: NotifySettings) {
    this.#registry = registry;
    this.#settings = settings;
  }

  /**
   * The step after a place, which it leaves unchanged. With `isFinal`, nothing waits for what may come later, and the
   * place is not fit to be stored.
   */
  async next(from: Place, signal: AbortSignal, isFinal = false): Promise<Step> {
    const registry = this.#registry;
    const present = await this.#readPresent(isFinal, signal);
    const end = await registry.resolve({ signal });
    const batcher = new Batcher(structuredClone(from.memory), this.#settings, present);
    let cursor: string | undefined;
    let hasEnded = false;
    try {
      const events = registry.internals.history.read(this.#settings.reading, {
        after: from.cursor,
        until: end.rev,
        follow: false,
        sealFirst: !isFinal,
        signal,
      });
      for await (const revision of byRevision(events)) {
        if ((hasEnded = !batcher.add(revision))) break;
        cursor = revision.at(-1)!.cursor;
      }
    } catch (error) {
      if (!hasCode(error, 'HISTORY_GONE', 'TIMELINE_ENDED')) throw error;
      return this.skipLost(from.memory, error.code === 'HISTORY_GONE', signal);
    }
    const hasEvents = cursor !== undefined;
    if (!hasEnded) [cursor, hasEnded] = [end.cursor, batcher.advance(present.now)];

    const { batch, memory } = batcher;
    const waiting = { place: from, messages: [], hasEvents: false };
    if (batch && !hasEnded && !isFinal)
      return { ...waiting, idleUntil: Math.min(batcher.end, present.now + this.#settings.wait) };
    if (batch?.nameless !== undefined && present.now < batch.nameless + NAMING_MS)
      return { ...waiting, idleUntil: present.now };
    const drafts: Draft[] = batch
      ? [
          ...tellChanges(batch, memory, this.#settings),
          ...(await tellHealth(registry, batch.turns, memory, this.#settings, signal)),
        ]
      : [];
    drafts.push(...tellGaps(batch?.gaps ?? [], present.stale, isFinal || this.#isSteady(present), memory));
    const messages = inOrder(drafts).map((draft) => finish(draft, this.#settings));
    return {
      place: { cursor: cursor ?? from.cursor, memory },
      messages,
      hasEvents,
      ...(!hasEnded && { idleUntil: present.now }),
    };
  }

  /** Goes on from the oldest history that is left, or after a restore of etcd from the present, and says so. */
  async skipLost(memory: Memory, isTrimmed: boolean, signal: AbortSignal): Promise<Step> {
    const { clock } = this.#registry.internals;
    const to = clock.iso();
    let gap: Gap = {
      paths: [''],
      from: memory.clock ? iso(memory.clock) : to,
      to,
      reason: 'etcd was restored from a backup',
    };
    let { cursor } = await this.#registry.resolve({ signal });
    for await (const first of isTrimmed ? this.#registry.history('', { signal }) : []) {
      if (first.type === 'gap' && first.trimmed) [gap, cursor] = [first, first.cursor];
      break;
    }
    return { place: { cursor, memory }, messages: [finish(gapMessage([gap]), this.#settings)], hasEvents: true };
  }

  /** This is read before history is, so that history has the record of any gap that is no longer open. */
  async #readPresent(isFinal: boolean, signal: AbortSignal): Promise<Present> {
    const { internals } = this.#registry;
    const now = internals.clock.now();
    const [stale, unnamed] = await Promise.all([
      internals.gapsOpenAt(this.#settings.reading, { signal }),
      this.#registry.unnamed({ since: new Date(now - 1000), signal }),
    ]);
    const digest = digestOf(stale);
    if (digest !== this.#stale.digest || this.#stale.since === 0) this.#stale = { digest, since: now };
    return { now, stale, expectsNames: !isFinal && unnamed?.length === 0 };
  }

  #isSteady({ now, stale }: Present): boolean {
    return now - this.#stale.since >= this.#settings.wait * (stale.length > 0 ? BLIND_WAITS : 1);
  }
}

/** Changes keep the order of their revisions, even if their writers' clocks differ. The rest is placed by its time. */
function inOrder(drafts: readonly Draft[]): Draft[] {
  let latest = '';
  const placed = drafts.map((draft) => {
    if (draft.type === 'change' && draft.time > latest) latest = draft.time;
    return { draft, time: draft.type === 'change' ? latest : draft.time };
  });
  return placed.sort((a, b) => Date.parse(a.time) - Date.parse(b.time)).map(({ draft }) => draft);
}

/** The cursor of a point. Changes after it are told. */
export async function cursorAt(registry: Registry, point: Point, signal: AbortSignal): Promise<string> {
  return (await registry.resolve({ ...(point instanceof Date ? { at: point } : { rev: point }), signal })).cursor;
}

/** The messages that a notifier would have sent from a point until now. It stores nothing. */
export async function* preview(
  registry: Registry,
  options: NotifyOptions,
  since: Point,
  signal: AbortSignal,
): AsyncGenerator<Notification> {
  const feed = new Feed(registry, resolveSettings(options));
  const memory = emptyMemory();
  let step = await cursorAt(registry, since, signal).then(
    (cursor): Step => ({ place: { cursor, memory }, messages: [], hasEvents: false }),
    (error: unknown) => (hasCode(error, 'HISTORY_GONE') ? feed.skipLost(memory, true, signal) : Promise.reject(error)),
  );
  for (;;) {
    yield* step.messages;
    if (step.idleUntil !== undefined) return;
    step = await feed.next(step.place, signal, true);
  }
}
