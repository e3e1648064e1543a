const BAR_WIDTH = 24;
const REDRAW_MS = 100;
const MEGABYTE = 1_000_000;

/** Where progress is shown. */
export interface Output {
  write(text: string): unknown;
  isTTY?: boolean;
}

/** The progress of one download: a bar on a terminal, and a line for every quarter elsewhere. */
export class DownloadProgress {
  readonly #output: Output;
  readonly #total: number | undefined;
  #done = 0;
  #drawnAt = 0;
  #quartersShown = 0;

  constructor(output: Output, total: number | undefined) {
    this.#output = output;
    this.#total = total;
  }

  advance(bytes: number): void {
    this.#done += bytes;
    if (this.#output.isTTY) {
      if (Date.now() - this.#drawnAt >= REDRAW_MS) this.#draw();
    } else if (Math.floor(4 * this.#share) > this.#quartersShown) {
      this.#quartersShown = Math.floor(4 * this.#share);
      this.#output.write(`${this.#line}\n`);
    }
  }

  end(): void {
    if (!this.#output.isTTY) return;
    this.#draw();
    this.#output.write('\n');
  }

  #draw(): void {
    this.#drawnAt = Date.now();
    this.#output.write(`\r${this.#line}`);
  }

  get #share(): number {
    return this.#total ? Math.min(this.#done / this.#total, 1) : 0;
  }

  get #line(): string {
    const megabytes = (bytes: number): string => `${(bytes / MEGABYTE).toFixed(1)} MB`;
    if (!this.#total) return `  ${megabytes(this.#done)}`;
    const bar = '#'.repeat(Math.floor(this.#share * BAR_WIDTH)).padEnd(BAR_WIDTH, '-');
    return `  [${bar}] ${String(Math.floor(this.#share * 100)).padStart(3)}% of ${megabytes(this.#total)}`;
  }
}
