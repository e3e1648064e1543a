import type { StateEvent } from '../../store/events.ts';
import type { Presenter } from '../access/presenter.ts';

/** One server-sent event. JSON holds no line break, and a cursor none either. */
export function frame(data: object, { name, id }: { name?: string; id?: string }): Uint8Array {
  return Buffer.from(`${name ? `event: ${name}\n` : ''}${id ? `id: ${id}\n` : ''}data: ${JSON.stringify(data)}\n\n`);
}

/** Serializes an event once for all the clients that see it alike: the store hands them the same object. */
export class FrameCache {
  readonly #frames = new WeakMap<StateEvent, Map<string, Uint8Array | undefined>>();
  readonly #onSerialized: () => void;

  constructor(onSerialized: () => void) {
    this.#onSerialized = onSerialized;
  }

  /** Undefined if the presenter hides the event. */
  frameOf(event: StateEvent, presenter: Presenter): Uint8Array | undefined {
    let variants = this.#frames.get(event);
    if (!variants) this.#frames.set(event, (variants = new Map()));
    if (!variants.has(presenter.identity)) {
      const shown = presenter.event(event);
      variants.set(presenter.identity, shown && frame(shown, { id: shown.cursor }));
      if (shown) this.#onSerialized();
    }
    return variants.get(presenter.identity);
  }
}
