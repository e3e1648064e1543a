import type { ServerResponse } from 'node:http';
import type { Flushable, Flusher } from './flusher.ts';

/** Bytes that may wait for one client, beside what its socket holds, before its writer must wait. */
const HIGH_WATER_BYTES = 64 * 1024;

/** The body of a streaming response. It holds a bounded amount, however slowly the client reads. */
export class Sink implements Flushable {
  readonly body: ReadableStream<Uint8Array>;
  readonly #flusher: Flusher;
  #controller!: ReadableStreamDefaultController<Uint8Array>;
  #direct: ServerResponse | undefined;
  #frames: Uint8Array[] = [];
  #bytes = 0;
  /** The server has passed on all that it was given, and asked for more. */
  #wanted = false;
  #waitingSince = 0;
  #open = true;
  #onRoom: (() => void) | undefined;

  /**
   * `onCancel` is called if the client goes away. `response` is where the body ends up, if that is known for certain:
   * once the server has begun it, chunks go there directly, which spares each the several promises of a web stream.
   */
  constructor(flusher: Flusher, response: ServerResponse | undefined, onCancel: () => void) {
    this.#flusher = flusher;
    this.body = new ReadableStream(
      {
        start: (controller) => void (this.#controller = controller),
        pull: () => {
          if (response?.headersSent) this.#direct = response.on('drain', () => this.#want());
          this.#want();
        },
        cancel: () => {
          this.#finish();
          onCancel();
        },
      },
      { highWaterMark: 0 },
    );
  }

  /** Milliseconds for which the client has left data unread. */
  get stalledFor(): number {
    return this.#frames.length > 0 && !this.#wanted ? performance.now() - this.#waitingSince : 0;
  }

  get isFull(): boolean {
    return this.#bytes >= HIGH_WATER_BYTES;
  }

  /** Queues a frame. If that fills the sink, the caller should wait for {@link room} before the next. */
  write(frame: Uint8Array): boolean {
    if (!this.#open) return true;
    const isFirst = this.#frames.push(frame) === 1;
    if (isFirst) this.#waitingSince = performance.now();
    this.#bytes += frame.length;
    if (this.#wanted && (isFirst || this.isFull)) this.#flusher.schedule(this);
    return !this.isFull;
  }

  /** Resolves once the waiting frames have gone, or the sink has ended. For one caller at a time. */
  room(): Promise<void> {
    return new Promise((resolve) => (this.#onRoom = resolve));
  }

  flush(): void {
    if (this.#frames.length === 0) return;
    const chunk = this.#flusher.join(this.#frames);
    this.#empty();
    this.#wanted = this.#direct?.write(chunk) ?? false;
    if (!this.#direct) this.#controller.enqueue(chunk);
  }

  /** Sends what is waiting, and ends the body. */
  end(): void {
    if (!this.#open) return;
    this.flush();
    this.#finish();
    this.#controller.close();
  }

  #want(): void {
    this.#wanted = true;
    if (this.#frames.length > 0) this.#flusher.schedule(this);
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
