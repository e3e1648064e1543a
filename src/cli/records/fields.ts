import type { FieldDifference } from '../../kinds/index.ts';
import { printJson } from '../../text/index.ts';
import { print } from '../terminal/output.ts';
import { paint } from '../terminal/paint.ts';
import { clip, safe } from '../terminal/text.ts';

const VALUE_LENGTH_ON_A_LINE = 60;

/** A value as JSON of at most `length` characters. An encrypted value is not shown. */
export function preview(value: unknown, encrypted: boolean | undefined, length = 80): string {
  return encrypted ? '(encrypted)' : clip(printJson(value) ?? '(none)', length);
}

/** A changed field for a table's cell, as in `spec.replicas: 1 → 3`. */
export function describeField({ field, before, after }: FieldDifference): string {
  const show = (value: unknown): string => preview(value, false, VALUE_LENGTH_ON_A_LINE);
  return `${field && `${field}: `}${show(before)} → ${show(after)}`;
}

/** Prints each changed field in full, with its old value in red and its new value in green. */
export function printDifferences(changes: readonly FieldDifference[], encrypted?: boolean): void {
  const line = (sign: string, field: string, value: unknown): string =>
    safe(`    ${sign} ${field && `${field}: `}${preview(value, encrypted, Infinity)}`);
  for (const { field, before, after } of changes) {
    if (before !== undefined) print(paint('red', line('-', field, before)));
    if (after !== undefined) print(paint('green', line('+', field, after)));
  }
}
