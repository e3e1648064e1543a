/** The longest that a busy gateway holds an event back, to send it together with later ones. */
const LONGEST_PAUSE_MS = 40;
/** How many full streams are written in one turn of the event loop. */
const FULL_PER_TURN = 4;

/** Something with bytes waiting to go out. */
export interface Flushable {
  /** Whether its buffer is full, which is the sign of a stream that is catching up. */
  readonly isFull: boolean;
  flush(): void;
}

/**
 * Writes the waiting events of all streams in rounds. A write to a socket costs about the same for one event as for
 * five, so after each round the flusher pauses for as long as the round took. With few clients, each event goes out at
 * once. With a thousand, the writes are fewer and larger, which leaves the process time for other work.
 *
 * Streams that are catching up could keep the process busy for seconds. They are written outside the rounds, a few at a
 * time, so that live events and other requests get their turn in between.
 */
export class Flusher {
  #waiting = new Set<Flushable>();
  readonly #full = new Set<Flushable>();
  #scheduled = false;
  #restUntil = 0;
  #lastChunks: readonly Uint8Array[] = [];
  #lastJoined: Uint8Array = new Uint8Array();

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

  /** Joins chunks into one buffer. Streams of one selection hold the same chunks, so the last result is reused. */
  join(chunks: readonly Uint8Array[]): Uint8Array {
    if (chunks.length === 1) return chunks[0] as Uint8Array;
    const last = this.#lastChunks;
    if (chunks.length !== last.length || chunks.some((chunk, index) => chunk !== last[index])) {
      this.#lastChunks = chunks;
      this.#lastJoined = Buffer.concat(chunks);
    }
    return this.#lastJoined;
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
