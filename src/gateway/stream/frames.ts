import type { StateEvent } from '../../store/events.ts';
import { printJson } from '../../text/index.ts';
import type { Presenter } from '../access/presenter.ts';

/** The store keeps an event for as long as nothing displaces it, while clients with new `fields` may keep coming. */
const MOST_VARIANTS = 32;

/** One server-sent event. JSON holds no line break, and a cursor none either. */
export function frame(data: object, { name, id }: { name?: string; id?: string }): Uint8Array {
  return Buffer.from(`${name ? `event: ${name}\n` : ''}${id ? `id: ${id}\n` : ''}data: ${printJson(data)}\n\n`);
}

/** Serializes an event once for all the clients that see it alike: the store hands them the same object. */
export class FrameCache {
  readonly #frames = new WeakMap<StateEvent, Map<string, Uint8Array>>();
  readonly #onSerialized: () => void;

  constructor(onSerialized: () => void) {
    this.#onSerialized = onSerialized;
  }

  /** Undefined if the presenter hides the event. */
  frameOf(event: StateEvent, presenter: Presenter): Uint8Array | undefined {
    let variants = this.#frames.get(event);
    if (!variants) this.#frames.set(event, (variants = new Map()));
    const known = variants.get(presenter.identity);
    if (known) return known;
    const shown = presenter.event(event);
    if (!shown) return undefined;
    const bytes = frame(shown, { id: shown.cursor });
    if (variants.size < MOST_VARIANTS) variants.set(presenter.identity, bytes);
    this.#onSerialized();
    return bytes;
  }
}
