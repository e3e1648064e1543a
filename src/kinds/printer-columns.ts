import type { PrinterColumn } from '../events/index.ts';
import { formatDuration } from '../query/time.ts';
import { textOf, valuesAt } from './json-path.ts';

/** A column's cell, as the API server prints it. A date is given as its age at the time `now`. */
export function printerCell({ type, jsonPath }: PrinterColumn, object: unknown, now: number): string {
  const [found] = valuesAt(object, jsonPath);
  if (found === undefined || found === null) return '';
  const age = type === 'date' ? now - Date.parse(textOf(found)) : NaN;
  return age >= 0 ? formatDuration(age) : textOf(found);
}

/** The top-level field that a column reads, or the field within it, as a dotted path. */
export function printerField({ jsonPath }: PrinterColumn): string[] {
  return /^\.(\w+(?:\.\w+)*)(?![\w\\-])/.exec(jsonPath)?.slice(1) ?? [];
}
