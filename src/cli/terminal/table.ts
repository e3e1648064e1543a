import { print } from './output.ts';
import { paint, type Style } from './paint.ts';
import { safe } from './text.ts';

const GUTTER = 3;
/** A long table is aligned over this many rows at a time, which bounds its memory. */
export const TABLE_BATCH = 2000;

/** A table's cell. Control characters are escaped when it is printed. An undefined cell shows as a dash. */
export type Cell = string | number | undefined | { text: string; style: Style | undefined };

/** Aligned columns, printed in batches. A column widens when a later batch needs it to. */
export class TextTable {
  readonly #widths: number[];
  #rows: Exclude<Cell, string | number | undefined>[][] = [];
  #headings: readonly string[] | undefined;

  /** `widths` are the columns' starting widths. The headings are printed with the first row. */
  constructor(headings?: readonly string[], widths: readonly number[] = []) {
    this.#headings = headings;
    this.#widths = [...widths];
  }

  /** How many rows wait to be printed. */
  get pending(): number {
    return this.#rows.length;
  }

  add(row: readonly Cell[]): void {
    if (this.#headings) this.#push(this.#headings.map((text) => ({ text, style: 'bold' })));
    this.#headings = undefined;
    this.#push(row);
  }

  flush(): void {
    for (const row of this.#rows) {
      const padding = (text: string, column: number): string =>
        ' '.repeat((this.#widths[column] ?? 0) - text.length + GUTTER);
      const cells = row.map(({ text, style }, column) => paint(style, text) + padding(text, column));
      print(cells.join('').trimEnd());
    }
    this.#rows = [];
  }

  #push(row: readonly Cell[]): void {
    const cells = row.map((cell) =>
      typeof cell === 'object'
        ? { ...cell, text: safe(cell.text) }
        : { text: safe(`${cell ?? '-'}`), style: undefined },
    );
    cells.forEach(({ text }, column) => (this.#widths[column] = Math.max(this.#widths[column] ?? 0, text.length)));
    this.#rows.push(cells);
  }
}

/** Prints a whole table, or nothing if it has no rows. */
export function printTable(headings: readonly string[] | undefined, rows: Iterable<readonly Cell[]>): void {
  const table = new TextTable(headings);
  for (const row of rows) table.add(row);
  table.flush();
}
