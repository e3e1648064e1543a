import type { StateEvent } from '../../store/index.ts';
import { printJson } from '../../text/index.ts';
import { markedFor } from '../access/cursors.ts';
import type { Grant } from '../access/grant.ts';
import type { Presenter } from '../access/presenter.ts';

/** A chunk ends with the event that takes it past this many characters. */
const CHUNK_LENGTH = 96 * 1024;
/** Bounds the cache. The store may keep an event indefinitely, and each new `fields` adds another copy of it. */
const CACHE_BYTES = 48 * 2 ** 20;
/** The approximate overhead of one cached chunk. */
const ENTRY_BYTES = 200;

/** Some successive events, ready to send. */
export interface EventChunk {
  bytes: Uint8Array;
  /** How many events the chunk holds, not counting hidden ones. */
  count: number;
  /** The index of the first event after the chunk. */
  next: number;
}

/** Formats one server-sent event. Nothing needs escaping, since neither JSON nor a cursor holds a line break. */
export function formatSse(data: object, { name, id }: { name?: string; id?: string }): string {
  return `${name ? `event: ${name}\n` : ''}${id ? `id: ${id}\n` : ''}data: ${printJson(data)}\n\n`;
}

/** Serializes events once for all clients that see them alike. The store hands those clients the same array. */
export class ChunkCache {
  readonly #onSerialized: (count: number) => void;
  #chunks = new WeakMap<readonly StateEvent[], Map<string, Map<number, EventChunk>>>();
  /** The size of all chunks made since the cache was last emptied, even if their events are no longer in memory. */
  #bytes = 0;

  constructor(onSerialized: (count: number) => void) {
    this.#onSerialized = onSerialized;
  }

  /** The chunk that begins at `events[from]`, without the events that the presenter hides. */
  chunkOf(events: readonly StateEvent[], from: number, presenter: Presenter, grant: Grant): EventChunk {
    const known = this.#chunks.get(events)?.get(presenter.identity)?.get(from);
    if (known) return known;
    let [text, count, next] = ['', 0, from];
    while (next < events.length && text.length < CHUNK_LENGTH) {
      const seen = presenter.event(events[next++]!);
      if (!seen) continue;
      const shown = markedFor(grant, seen);
      text += formatSse(shown, { id: shown.cursor });
      count++;
    }
    const chunk = { bytes: Buffer.from(text), count, next };
    this.#onSerialized(count);
    if ((this.#bytes += chunk.bytes.length + ENTRY_BYTES) > CACHE_BYTES)
      [this.#chunks, this.#bytes] = [new WeakMap(), 0];
    const variants = this.#chunks.get(events) ?? new Map<string, Map<number, EventChunk>>();
    const chunks = variants.get(presenter.identity) ?? new Map<number, EventChunk>();
    this.#chunks.set(events, variants.set(presenter.identity, chunks.set(from, chunk)));
    return chunk;
  }
}
