/** The longest that a busy gateway holds an event back, to send it together with later ones. */
const LONGEST_PAUSE_MS = 40;
/** How many full streams are written in one turn of the event loop. */
const FULL_PER_TURN = 4;

/** Something with bytes waiting to go out. */
export interface Flushable {
  /** It has as much waiting as it may, which marks a stream that is catching up. */
  readonly isFull: boolean;
  flush(): void;
}

/**
 * Writes all streams' waiting events in rounds. A write to a socket costs much the same for one event as for five, so
 * after a round it rests for as long as that took. Few clients get each event at once; a thousand get fewer, larger
 * writes, and leave the process time for other work.
 *
 * Streams that are catching up could keep the process busy for seconds. They take turns apart from the rounds, a few at
 * a time, so that live events and other requests pass between them.
 */
export class Flusher {
  #waiting = new Set<Flushable>();
  readonly #full = new Set<Flushable>();
  #scheduled = false;
  #restUntil = 0;
  #lastFrames: readonly Uint8Array[] = [];
  #lastChunk: Uint8Array = new Uint8Array();

  schedule(stream: Flushable): void {
    if (stream.isFull) {
      this.#waiting.delete(stream);
      if (this.#full.size === 0) setImmediate(() => this.#turn());
      this.#full.add(stream);
      return;
    }
    this.#waiting.add(stream);
    if (this.#scheduled) return;
    this.#scheduled = true;
    const rest = this.#restUntil - performance.now();
    if (rest >= 1) setTimeout(() => this.#round(), rest);
    else setImmediate(() => this.#round());
  }

  /** The frames as one chunk. Streams of one selection wait with the same frames, and so share the chunk too. */
  join(frames: readonly Uint8Array[]): Uint8Array {
    if (frames.length === 1) return frames[0] as Uint8Array;
    const last = this.#lastFrames;
    if (frames.length !== last.length || frames.some((frame, index) => frame !== last[index])) {
      this.#lastFrames = frames;
      this.#lastChunk = Buffer.concat(frames);
    }
    return this.#lastChunk;
  }

  #turn(): void {
    let left = FULL_PER_TURN;
    for (const stream of this.#full) {
      if (left-- === 0) break;
      this.#full.delete(stream);
      stream.flush();
    }
    if (this.#full.size > 0) setImmediate(() => this.#turn());
  }

  #round(): void {
    const started = performance.now();
    const streams = this.#waiting;
    this.#waiting = new Set();
    this.#scheduled = false;
    for (const stream of streams) stream.flush();
    // The sockets are written in the ticks that follow this one, and that time counts too.
    setImmediate(() => {
      const now = performance.now();
      this.#restUntil = now + Math.min(now - started, LONGEST_PAUSE_MS);
    });
  }
}
