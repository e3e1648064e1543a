import type { Flushable, Flusher } from './flusher.ts';

/** Bytes that may wait for one client, beside what its socket holds, before its writer must wait. */
const HIGH_WATER_BYTES = 64 * 1024;

/** The body of a streaming response. It holds a bounded amount, however slowly the client reads. */
export class Sink implements Flushable {
  readonly body: ReadableStream<Uint8Array>;
  readonly #flusher: Flusher;
  #controller!: ReadableStreamDefaultController<Uint8Array>;
  #frames: Uint8Array[] = [];
  #bytes = 0;
  /** The server has passed on all that it was given, and asked for more. */
  #wanted = false;
  #waitingSince = 0;
  #open = true;
  #onRoom: (() => void) | undefined;

  /** `onCancel` is called if the client goes away. */
  constructor(flusher: Flusher, onCancel: () => void) {
    this.#flusher = flusher;
    const source: UnderlyingDefaultSource = {
      start: (controller) => void (this.#controller = controller),
      pull: () => {
        this.#wanted = true;
        if (this.#frames.length > 0) flusher.schedule(this);
      },
      cancel: () => {
        this.#finish();
        onCancel();
      },
    };
    this.body = new ReadableStream(source, { highWaterMark: 0 });
  }

  /** Milliseconds for which the client has left data unread. */
  get stalledFor(): number {
    return this.#frames.length > 0 && !this.#wanted ? Date.now() - this.#waitingSince : 0;
  }

  /** Queues a frame. If that fills the sink, the caller should wait for {@link room} before the next. */
  write(frame: Uint8Array): boolean {
    if (!this.#open) return true;
    if (this.#frames.push(frame) === 1) {
      this.#waitingSince = Date.now();
      if (this.#wanted) this.#flusher.schedule(this);
    }
    this.#bytes += frame.length;
    return this.#bytes < HIGH_WATER_BYTES;
  }

  /** Resolves once the waiting frames have gone, or the sink has ended. For one caller at a time. */
  room(): Promise<void> {
    return new Promise((resolve) => (this.#onRoom = resolve));
  }

  flush(): void {
    if (this.#frames.length === 0) return;
    const chunk = this.#flusher.join(this.#frames);
    this.#empty();
    this.#wanted = false;
    this.#controller.enqueue(chunk);
  }

  /** Sends what is waiting, and ends the body. */
  end(): void {
    if (!this.#open) return;
    this.flush();
    this.#finish();
    this.#controller.close();
  }

  #finish(): void {
    this.#open = false;
    this.#empty();
  }

  #empty(): void {
    this.#frames = [];
    this.#bytes = 0;
    this.#onRoom?.();
    this.#onRoom = undefined;
  }
}

interface UnderlyingDefaultSource {
  start(controller: ReadableStreamDefaultController<Uint8Array>): void;
  pull(): void;
  cancel(): void;
}
