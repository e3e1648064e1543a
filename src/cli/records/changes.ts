import type { Difference, Gap } from '../../store/index.ts';
import { type Format, printData, toJson } from '../terminal/formats.ts';
import { print, warn } from '../terminal/output.ts';
import { paint } from '../terminal/paint.ts';
import { safe } from '../terminal/text.ts';
import { isObject } from './columns.ts';
import { describeGap } from './events.ts';
import { changedFields, printDifferences } from './fields.ts';

const MARKS = { added: ['+', 'green'], removed: ['-', 'red'], changed: ['~', 'yellow'] } as const;

/** Prints the result of a diff or a restore. */
export async function printChanges(
  format: Exclude<Format, 'manifest'>,
  result: { changes: readonly Difference[] },
): Promise<void> {
  if (format === 'table') printFields(result.changes);
  else if (format === 'name') for (const { key } of result.changes) print(safe(key));
  else if (format === 'jsonl') for (const change of result.changes) print(toJson(change));
  else await printData(format, result);
}

/** Of a Kubernetes object that came or went, only the path is shown: the whole would fill the screen. */
function printFields(changes: readonly Difference[]): void {
  const partners = movesAmong(changes);
  for (const change of changes) {
    const { type, key, before, after, encrypted } = change;
    const [mark, style] = MARKS[type];
    const partner = partners.get(change);
    const move = partner ? ` (moved ${type === 'added' ? 'from' : 'to'} ${safe(partner.key)})` : '';
    print(paint(style, paint('bold', `${mark} ${safe(key)}`) + move));
    if (type === 'changed') printDifferences(changedFields(before, after), '    ', encrypted);
    else if (type === 'added' && partner) printDifferences(changedFields(partner.before, after), '    ', encrypted);
    else if (!isObject(before ?? after)) printDifferences([{ field: '', before, after }], '    ', encrypted);
  }
}

/** Pairs the removal and the addition of each object that moved, so that what else changed in it can be shown. */
function movesAmong(changes: readonly Difference[]): Map<Difference, Difference> {
  const uidOf = (value: unknown): string | undefined => (isObject(value) && value.metadata.uid) || undefined;
  const movable = changes.filter(({ key }) => /^(pod|deployment)\//.test(key));
  const removed = new Map(movable.filter(({ type }) => type === 'removed').map((one) => [uidOf(one.before), one]));
  const partners = new Map<Difference, Difference>();
  for (const added of movable.filter(({ type, after }) => type === 'added' && uidOf(after))) {
    const origin = removed.get(uidOf(added.after));
    if (origin) partners.set(added, origin).set(origin, added);
  }
  return partners;
}

/** As in `2 added, 0 removed, 1 changed`. */
export function tally(changes: readonly Difference[]): string {
  return Object.keys(MARKS)
    .map((type) => `${changes.filter((change) => change.type === type).length} ${type}`)
    .join(', ');
}

/** Warns of the gaps that have ended. One that lasts is reported as stale data. */
export function warnOfGaps(gaps: readonly Gap[]): void {
  for (const gap of gaps) if (gap.to !== undefined) warn(describeGap(gap));
}
