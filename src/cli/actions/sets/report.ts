import { describeObjectId } from '../../../sync/apply/identity.ts';
import type { FieldChange, ObjectId, ObjectResult } from '../../../sync/apply/types.ts';
import { printJson } from '../../../text/index.ts';
import { print } from '../../terminal/output.ts';
import { paint, type Style } from '../../terminal/paint.ts';
import { clip, safe } from '../../terminal/text.ts';

const LONGEST_VALUE = 400;
const MOST_LINES = 200;

const STYLES: Readonly<Record<string, Style>> = {
  created: 'green',
  fixed: 'green',
  configured: 'cyan',
  pruned: 'yellow',
  drifted: 'yellow',
  missing: 'yellow',
  failed: 'red',
  unknown: 'red',
  'to create': 'green',
  'to change': 'cyan',
  'to delete': 'yellow',
  'cannot be restored': 'red',
};

/** What a report says about one object. */
type Finding = ObjectId & Pick<ObjectResult, 'note' | 'changes' | 'error'>;

function printLines(sign: string, style: Style, lines: string[]): void {
  for (const line of lines.slice(0, MOST_LINES))
    print(paint(style, `      ${sign} ${safe(clip(line, LONGEST_VALUE))}`));
  if (lines.length > MOST_LINES) print(`      ${sign} … and ${lines.length - MOST_LINES} more lines`);
}

/** Prints a change to a text of several lines, from the first line that differs to the last. */
function printTextChange(field: string, before: string[], after: string[]): void {
  const shortest = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shortest && before[head] === after[head]) head++;
  while (head + tail < shortest && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  print(`  ~ ${safe(field)}, from line ${head + 1}:`);
  printLines('-', 'red', before.slice(head, before.length - tail));
  printLines('+', 'green', after.slice(head, after.length - tail));
}

function printChange({ field, before, after }: FieldChange): void {
  const show = (value: unknown): string => clip(printJson(value), LONGEST_VALUE);
  if (before === undefined) print(paint('green', safe(`  + ${field}: ${show(after)}`)));
  else if (after === undefined) print(paint('red', safe(`  - ${field}: ${show(before)}`)));
  else if (typeof before === 'string' && typeof after === 'string' && (before + after).includes('\n')) {
    printTextChange(field, before.split('\n'), after.split('\n'));
  } else print(safe(`  ~ ${field}: ${show(before)} -> ${show(after)}`));
}

/** Prints an object's line, and under it the changed fields and the error. */
export function printFinding(word: string, finding: Finding): void {
  const { note, changes = [], error } = finding;
  print(`${safe(describeObjectId(finding))} ${paint(STYLES[word], word)}${note ? safe(` (${note})`) : ''}`);
  changes.forEach(printChange);
  for (const line of error?.message.split('\n') ?? []) print(`  ${safe(line)}`);
}

/** Counts equal words, as in `2 created, 1 unchanged`. */
export function tally(words: readonly string[]): string {
  const counted = [...new Set(words)].map((word) => `${words.filter((other) => other === word).length} ${word}`);
  return counted.join(', ') || 'no objects';
}
