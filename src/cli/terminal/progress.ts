import { note, showStatus } from './output.ts';
import { clip, safe } from './text.ts';

const BAR_WIDTH = 24;
const TERMINAL_INTERVAL_MS = 100;
const LOG_INTERVAL_MS = 5000;

/**
 * Shows how far a long command is, on standard error: as a line that is redrawn on a terminal, and elsewhere as a line
 * every few seconds. Work that ends quickly shows nothing. Declare it with `using`.
 */
export class Progress implements Disposable {
  readonly #live = process.stderr.isTTY && process.env.TERM !== 'dumb';
  readonly #timer = setInterval(() => this.#show(), this.#live ? TERMINAL_INTERVAL_MS : LOG_INTERVAL_MS).unref();
  #text: string;
  #fraction: number | undefined;

  constructor(text = '') {
    this.#text = text;
  }

  /** Sets the text to show. With `fraction`, the share of the work that is done, a bar is shown too. */
  update(text: string, fraction?: number): void {
    this.#text = text;
    this.#fraction = Number.isFinite(fraction) ? Math.min(1, Math.max(0, fraction ?? 0)) : undefined;
  }

  /** Removes the display. */
  stop(): void {
    clearInterval(this.#timer);
    if (this.#live) showStatus('');
  }

  [Symbol.dispose](): void {
    this.stop();
  }

  #show(): void {
    if (this.#text === '') return;
    const line = safe(this.#fraction === undefined ? this.#text : `${bar(this.#fraction)} ${this.#text}`);
    if (this.#live) showStatus(clip(line, (process.stderr.columns || 80) - 1));
    else note(line);
  }
}

function bar(fraction: number): string {
  const filled = '#'.repeat(Math.round(fraction * BAR_WIDTH));
  return `[${filled.padEnd(BAR_WIDTH, '.')}] ${String(Math.floor(fraction * 100)).padStart(3)}%`;
}
