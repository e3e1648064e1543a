import { type Difference, differences } from '../../sync/manifests/differences.ts';
import { print } from '../terminal/output.ts';
import { paint } from '../terminal/paint.ts';
import { safe } from '../terminal/text.ts';
import { isObject } from './columns.ts';
import { preview } from './entries.ts';

/** What Kubernetes and apply change along with any other field. */
const BOOKKEEPING =
  /^metadata\.(resourceVersion|generation|deletionGracePeriodSeconds|annotations\["(kubectl\.kubernetes\.io\/last-applied-|deployment\.kubernetes\.io\/revision|release\.annals\/).*)$/;
const STATUS_FIELD = /^status($|[.[])/;
/** What a pod's columns tell better: how it is doing, where it was placed, and that it is terminating. */
const POD_LIFE = /^(status($|[.[])|spec\.nodeName$|metadata\.deletionTimestamp$)/;
/** Records that hold nothing but status. */
const STATUS_RECORD = /^(endpoint|node\/status|ingress\/status)\//;
const MOST_FIELDS_ON_A_LINE = 4;
const VALUE_LENGTH_ON_A_LINE = 60;

/** The fields that differ, leaving out the bookkeeping of Kubernetes objects, and with their status last. */
export function changedFields(before: unknown, after: unknown): Difference[] {
  const all = differences(before, after);
  if (!isObject(after)) return all;
  return all
    .filter((change) => !BOOKKEEPING.test(change.field) && !isEndOfGrace(change))
    .sort((a, b) => Number(STATUS_FIELD.test(a.field)) - Number(STATUS_FIELD.test(b.field)));
}

/** A terminating pod's deadline is brought forward once its containers have stopped. */
function isEndOfGrace({ field, before, after }: Difference): boolean {
  return field === 'metadata.deletionTimestamp' && before !== undefined && after !== undefined;
}

/** Whether these changes to a record only report how an object is doing, and nobody asked for them. */
export function isStatusOnly(path: string, value: unknown, changes: readonly Difference[]): boolean {
  if (STATUS_RECORD.test(path)) return true;
  return isObject(value) && changes.every(({ field }) => STATUS_FIELD.test(field));
}

/** Whether a record's columns say all that matters of these changes. */
export function isToldByColumns(path: string, value: unknown, changes: readonly Difference[]): boolean {
  return path.startsWith('pod/')
    ? changes.every(({ field }) => POD_LIFE.test(field))
    : isStatusOnly(path, value, changes);
}

/** Changed fields on one line. Those of a secret value are only named. */
export function describeDifferences(changes: readonly Difference[], encrypted?: boolean): string {
  const show = (value: unknown): string => preview(value, encrypted, VALUE_LENGTH_ON_A_LINE);
  const shown = changes.slice(0, MOST_FIELDS_ON_A_LINE).map(({ field, before, after }) => {
    if (encrypted) return `${field} (encrypted)`.trim();
    return `${field && `${field}: `}${show(before)} → ${show(after)}`;
  });
  const rest = changes.length - shown.length;
  return [...shown, ...(rest > 0 ? [`and ${rest} more`] : [])].join(', ');
}

/** Prints each changed field in full, as a red line for what it was and a green one for what it is. */
export function printDifferences(changes: readonly Difference[], indent: string, encrypted?: boolean): void {
  const line = (sign: string, field: string, value: unknown): string =>
    safe(`${indent}${sign} ${field && `${field}: `}${preview(value, encrypted, Infinity)}`);
  for (const { field, before, after } of changes) {
    if (before !== undefined) print(paint('red', line('-', field, before)));
    if (after !== undefined) print(paint('green', line('+', field, after)));
  }
}
