import type { StateEvent } from '../../store/events.ts';
import { printJson } from '../../text/index.ts';
import { markedFor } from '../access/cursors.ts';
import type { Grant } from '../access/grant.ts';
import type { Presenter } from '../access/presenter.ts';

/** A chunk ends with the event that takes it past this many characters. */
const CHUNK_LENGTH = 96 * 1024;
/** The store keeps an event for as long as nothing displaces it, while clients with new `fields` may keep coming. */
const CACHE_BYTES = 48 * 2 ** 20;
/** About what it takes to remember a chunk, even an empty one. */
const ENTRY_BYTES = 200;

/** Some successive events, ready to send. */
export interface Chunk {
  bytes: Uint8Array;
  /** How many events it shows. */
  count: number;
  /** The index of the first event after it. */
  next: number;
}

/** One server-sent event. JSON holds no line break, and a cursor none either. */
export function frame(data: object, { name, id }: { name?: string; id?: string }): string {
  return `${name ? `event: ${name}\n` : ''}${id ? `id: ${id}\n` : ''}data: ${printJson(data)}\n\n`;
}

/** Serializes events once for all the clients that see them alike: the store hands them the same array. */
export class FrameCache {
  readonly #onSerialized: (count: number) => void;
  #chunks = new WeakMap<readonly StateEvent[], Map<string, Map<number, Chunk>>>();
  /** Of all chunks made since the cache was last emptied, whether or not their events are still in memory. */
  #bytes = 0;

  constructor(onSerialized: (count: number) => void) {
    this.#onSerialized = onSerialized;
  }

  /** The chunk that begins at `events[from]`, without the events that the presenter hides. */
  chunkOf(events: readonly StateEvent[], from: number, presenter: Presenter, grant: Grant): Chunk {
    const known = this.#chunks.get(events)?.get(presenter.identity)?.get(from);
    if (known) return known;
    let [text, count, next] = ['', 0, from];
    while (next < events.length && text.length < CHUNK_LENGTH) {
      const seen = presenter.event(events[next++]!);
      if (!seen) continue;
      const shown = markedFor(grant, seen);
      text += frame(shown, { id: shown.cursor });
      count++;
    }
    const chunk = { bytes: Buffer.from(text), count, next };
    this.#onSerialized(count);
    if ((this.#bytes += chunk.bytes.length + ENTRY_BYTES) > CACHE_BYTES)
      [this.#chunks, this.#bytes] = [new WeakMap(), 0];
    const variants = this.#chunks.get(events) ?? new Map<string, Map<number, Chunk>>();
    const chunks = variants.get(presenter.identity) ?? new Map<number, Chunk>();
    this.#chunks.set(events, variants.set(presenter.identity, chunks.set(from, chunk)));
    return chunk;
  }
}
