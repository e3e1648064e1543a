import { csvLine } from '../../text/csv.ts';
import { write } from './output.ts';
import { safeCells } from './text.ts';

/** Prints one row of CSV that is safe both in a spreadsheet and on a terminal. */
export function printCsvRow(cells: readonly unknown[]): void {
  write(safeCells(csvLine(cells)));
}

/** Prints a whole table as CSV. The headings are printed even if there are no rows. */
export function printCsv(headings: readonly string[], rows: Iterable<readonly unknown[]>): void {
  printCsvRow(headings);
  for (const row of rows) printCsvRow(row);
}
