import type { ServerResponse } from 'node:http';
import type { Flushable, Flusher } from './flusher.ts';

/** How many bytes may be queued for one client, beyond its socket's buffer, before the writer must wait. */
const HIGH_WATER_BYTES = 64 * 1024;

/** The body of a streaming response. It holds a bounded amount, however slowly the client reads. */
export class ClientBuffer implements Flushable {
  readonly body: ReadableStream<Uint8Array>;
  readonly #flusher: Flusher;
  #controller!: ReadableStreamDefaultController<Uint8Array>;
  #direct: ServerResponse | undefined;
  #chunks: Uint8Array[] = [];
  #bytes = 0;
  /** Whether the server has sent all that it was given, and has asked for more. */
  #wanted = false;
  #waitingSince = 0;
  #open = true;
  #onRoom: (() => void) | undefined;

  /**
   * `onCancel` is called if the client goes away. Pass `response` only if the body is certain to end up there. Once its
   * headers are sent, chunks are written to it directly, which avoids a web stream's several promises a chunk.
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
    return this.#chunks.length > 0 && !this.#wanted ? performance.now() - this.#waitingSince : 0;
  }

  get isFull(): boolean {
    return this.#bytes >= HIGH_WATER_BYTES;
  }

  /** Queues a chunk. Returns false if the buffer is now full, and the caller should then wait for {@link room}. */
  write(chunk: Uint8Array): boolean {
    if (!this.#open) return true;
    const isFirst = this.#chunks.push(chunk) === 1;
    if (isFirst) this.#waitingSince = performance.now();
    this.#bytes += chunk.length;
    if (this.#wanted && (isFirst || this.isFull)) this.#flusher.schedule(this);
    return !this.isFull;
  }

  /** Resolves once the queued chunks are sent or the buffer has ended. Only one caller may wait at a time. */
  room(): Promise<void> {
    return new Promise((resolve) => (this.#onRoom = resolve));
  }

  flush(): void {
    if (this.#chunks.length === 0) return;
    const bytes = this.#flusher.join(this.#chunks);
    this.#empty();
    this.#wanted = this.#direct?.write(bytes) ?? false;
    if (!this.#direct) this.#controller.enqueue(bytes);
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
    if (this.#chunks.length > 0) this.#flusher.schedule(this);
  }

  #finish(): void {
    this.#open = false;
    this.#empty();
  }

  #empty(): void {
    this.#chunks = [];
    this.#bytes = 0;
    this.#onRoom?.();
    this.#onRoom = undefined;
  }
}
