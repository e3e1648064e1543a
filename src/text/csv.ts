import { type Options, stringify } from 'csv-stringify/browser/esm/sync';
import { printJson } from './json.ts';

const NEGATIVE_NUMBER = /^-\d+(\.\d+)?(e[+-]?\d+)?$/i;

const OPTIONS: Options = {
  escape_formulas: true,
  // Spreadsheets also split at semicolons and tabs, which would let a formula begin in the middle of a cell.
  quoted_match: /[;\t]/,
  cast: {
    string: (value: string) => (NEGATIVE_NUMBER.test(value) ? { value, escape_formulas: false } : value),
    boolean: String,
    date: (value: Date) => value.toISOString(),
    object: (value: object) => printJson(value) ?? '',
  },
};

/**
 * One row of CSV, with its line end. Text that a spreadsheet would run as a formula gets a `'` before it, and a negative
 * number stays a number. A date is written as ISO 8601, a list or an object as JSON, and null or undefined as nothing.
 */
export function csvLine(cells: readonly unknown[]): string {
  return stringify([cells], OPTIONS);
}
