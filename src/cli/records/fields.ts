import {
  areTextFiles,
  changedLines,
  describeField,
  type FieldDifference,
  isWithheldChange,
} from '../../kinds/index.ts';
import { printJson } from '../../text/index.ts';
import { print } from '../terminal/output.ts';
import { paint } from '../terminal/paint.ts';
import { clip, safe } from '../terminal/text.ts';

const LINE_MARKS = { added: ['+', 'green'], removed: ['-', 'red'], same: [' ', undefined], gap: [' ', 'dim'] } as const;

/** A value as JSON of at most `length` characters. An encrypted value is not shown. */
export function preview(value: unknown, encrypted: boolean | undefined, length = 80): string {
  return encrypted ? '(encrypted)' : clip(printJson(value) ?? '(none)', length);
}

/** Prints each changed field in full, with its old value in red and its new value in green. A file is compared by lines. */
export function printDifferences(changes: readonly FieldDifference[], encrypted?: boolean): void {
  const line = (sign: string, field: string, value: unknown): string =>
    safe(`    ${sign} ${field && `${field}: `}${preview(value, encrypted, Infinity)}`);
  for (const change of changes) {
    const { field, before, after } = change;
    if (isWithheldChange(change)) print(paint('yellow', safe(`    ~ ${describeField(change)}`)));
    else if (!encrypted && areTextFiles(before, after)) printLines(field, before as string, after as string);
    else {
      if (before !== undefined) print(paint('red', line('-', field, before)));
      if (after !== undefined) print(paint('green', line('+', field, after)));
    }
  }
}

function printLines(field: string, before: string, after: string): void {
  if (field) print(paint('yellow', safe(`    ~ ${field}:`)));
  for (const { type, text } of changedLines(before, after)) {
    const [sign, style] = LINE_MARKS[type];
    print(paint(style, safe(`      ${sign} ${text}`)));
  }
}
