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
  for (const { type, key, before, after, encrypted } of changes) {
    const [mark, style] = MARKS[type];
    print(paint(style, paint('bold', `${mark} ${safe(key)}`)));
    if (type === 'changed') printDifferences(changedFields(before, after), '    ', encrypted);
    else if (!isObject(before ?? after)) printDifferences([{ field: '', before, after }], '    ', encrypted);
  }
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
