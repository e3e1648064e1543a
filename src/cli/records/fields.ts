import type { Withholding } from '../../client/types.ts';
import { pairWithoutCredentials } from '../../insight/credentials.ts';
import {
  areTextFiles,
  changedFields,
  changedLines,
  describeField,
  type FieldDifference,
  isKubeObject,
  isWithheldChange,
  LAST_APPLIED,
  WITHHELD,
} from '../../kinds/index.ts';
import { type Fields, printJson } from '../../text/index.ts';
import { print } from '../terminal/output.ts';
import { paint } from '../terminal/paint.ts';
import { clip, safe } from '../terminal/text.ts';

const LINE_MARKS = { added: ['+', 'green'], removed: ['-', 'red'], same: [' ', undefined], gap: [' ', 'dim'] } as const;

/** Whether a record's value is secret: it is stored encrypted, or a gateway has kept it back. */
export interface Secrecy extends Pick<Withholding, 'withheld'> {
  encrypted?: boolean | undefined;
}

/** What a table shows in place of a secret value. Undefined if the value is no secret. */
export function secrecyOf({ withheld, encrypted }: Secrecy): string | undefined {
  return withheld ? '(withheld)' : encrypted ? '(encrypted)' : undefined;
}

/** A secret value with `text` for what is secret in it. That is a Secret's values, and all of any other record. */
export function withoutSecretValues(key: string, value: unknown, text: string): unknown {
  if (!key.startsWith('secret/') || !isKubeObject(value)) return text;
  const hidden = (fields: unknown, isSecret = (_name: string): boolean => true): Fields | undefined =>
    fields
      ? Object.fromEntries(Object.entries(fields).map(([name, own]) => [name, isSecret(name) ? text : own]))
      : undefined;
  const annotations = hidden(value.metadata.annotations, (name) => name === LAST_APPLIED);
  const [data, stringData] = [hidden(value.data), hidden(value.stringData)];
  const metadata = { ...value.metadata, ...(annotations && { annotations }) };
  return { ...value, metadata, ...(data && { data }), ...(stringData && { stringData }) };
}

/** A value as JSON of at most `length` characters. A secret value is not shown. */
export function preview(value: unknown, secrecy: Secrecy, length = 80): string {
  return secrecyOf(secrecy) ?? clip(printJson(value) ?? '(none)', length);
}

/** The fields in which two versions of a record differ, without credentials. In a withheld value, any field may. */
export function fieldsToShow(record: Secrecy & { key: string }, before: unknown, after: unknown): FieldDifference[] {
  if (record.withheld) return [{ field: 'value', before: WITHHELD, after: WITHHELD }];
  return changedFields(...pairWithoutCredentials(record.key, before, after));
}

/** The cells FIELD, BEFORE and AFTER of CSV for each changed field. If there is none, there is still one row. */
export function fieldRows(changes: readonly FieldDifference[], secrecy: Secrecy): unknown[][] {
  const cell = (side: unknown): unknown => (side === undefined ? side : (secrecyOf(secrecy) ?? side ?? 'null'));
  const rows = changes.map(({ field, before, after }) => [field, cell(before), cell(after)]);
  return rows.length > 0 ? rows : [[undefined, undefined, undefined]];
}

/** Prints each changed field in full, with its old value in red and its new value in green. A file is compared by lines. */
export function printDifferences(changes: readonly FieldDifference[], secrecy: Secrecy = {}): void {
  const line = (sign: string, field: string, value: unknown): string =>
    safe(`    ${sign} ${field && `${field}: `}${preview(value, secrecy, Infinity)}`);
  for (const change of changes) {
    const { field, before, after } = change;
    if (isWithheldChange(change)) print(paint('yellow', safe(`    ~ ${describeField(change)}`)));
    else if (!secrecyOf(secrecy) && areTextFiles(before, after)) printLines(field, before as string, after as string);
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
