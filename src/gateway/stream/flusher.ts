/** The longest that a busy gateway holds an event back, to send it together with later ones. */
const LONGEST_PAUSE_MS = 40;

/** Something with bytes waiting to go out. */
export interface Flushable {
  flush(): void;
}

/**
 * Writes all streams' waiting events in rounds. A write to a socket costs much the same for one event as for five, so
 * after a round it rests for as long as that took. Few clients get each event at once; a thousand get fewer, larger
 * writes, and leave the process time for other work.
 */
export class Flusher {
  #waiting = new Set<Flushable>();
  #scheduled = false;
  #restUntil = 0;
  #lastFrames: readonly Uint8Array[] = [];
  #lastChunk: Uint8Array = new Uint8Array();

  schedule(stream: Flushable): void {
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
