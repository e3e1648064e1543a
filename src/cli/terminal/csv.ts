import { csvLine } from '../../text/csv.ts';
import { type FieldPath, formatPath } from '../../text/index.ts';
import { write } from './output.ts';
import { safeCells } from './text.ts';

/** Prints one row of CSV that is safe both in a spreadsheet and on a terminal. */
function printCsvRow(cells: readonly unknown[]): void {
  write(safeCells(csvLine(cells)));
}

/** Prints a whole table as CSV. The headings are printed even if there are no rows. */
export function printCsv(headings: readonly string[], rows: Iterable<readonly unknown[]>): void {
  printCsvRow(headings);
  for (const row of rows) printCsvRow(row);
}

/** A table that is printed as CSV while its rows come. A command that fails before its first row prints nothing. */
export class CsvTable {
  #headings: readonly string[] | undefined;

  constructor(headings: readonly string[] | undefined) {
    this.#headings = headings;
  }

  add(row: readonly unknown[]): void {
    this.end();
    printCsvRow(row);
  }

  /** Prints the headings, if no row has done so. */
  end(): void {
    if (this.#headings) printCsvRow(this.#headings);
    this.#headings = undefined;
  }
}

function leavesOf(value: unknown, path: FieldPath): [string, unknown][] {
  if (typeof value !== 'object' || value === null) return value === undefined ? [] : [[formatPath(path), value]];
  const isList = Array.isArray(value);
  return Object.entries(value).flatMap(([name, part]) => leavesOf(part, [...path, isList ? Number(name) : name]));
}

/** Prints a report of several tables as one, with a row for each field of its JSON. */
export function printFieldsAsCsv(report: object): void {
  printCsv(['FIELD', 'VALUE'], leavesOf(report, []));
}
