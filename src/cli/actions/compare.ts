import { listNames } from '../../text/index.ts';
import { type Comparison, compareSides } from '../compare/compare.ts';
import { openSides, type SideFlags } from '../compare/sides.ts';
import { Exit } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { printChange } from '../records/changes.ts';
import { fieldRows } from '../records/fields.ts';
import { checkConditions } from '../records/hints.ts';
import type { SelectionFlags } from '../records/subject.ts';
import { printCsv } from '../terminal/csv.ts';
import { printItems } from '../terminal/items.ts';
import { note, print, warn } from '../terminal/output.ts';
import { paint } from '../terminal/paint.ts';
import { Progress } from '../terminal/progress.ts';
import { count, safe } from '../terminal/text.ts';

type CompareFlags = SideFlags & SelectionFlags & { exitCode?: boolean };

function printForPeople({ changes, sides: [first, second] }: Comparison): void {
  if (changes.length === 0) return;
  print(paint('red', safe(`--- ${first!.name}`)));
  print(paint('green', safe(`+++ ${second!.name}`)));
  for (const change of changes) printChange(change, change.fields);
}

function printAsCsv({ changes }: Comparison): void {
  printCsv(
    ['CHANGE', 'KEY', 'FIELD', 'BEFORE', 'AFTER', 'OTHER KEY'],
    changes.flatMap(({ type, key, otherKey, fields }) =>
      fieldRows(fields, {}).map((cells) => [type, key, ...cells, otherKey]),
    ),
  );
}

function summarize({ changes, sides, same, generated }: Comparison): void {
  const [first, second] = sides.map(({ name }) => name);
  const [removed, added, changed] = ['removed', 'added', 'changed'].map(
    (wanted) => changes.filter(({ type }) => type === wanted).length,
  );
  note(`${removed} only in ${first}, ${added} only in ${second}, ${changed} different, ${same} the same.`);
  const kinds = Object.entries(generated).map(([kind, amount]) => `${kind} (${amount})`);
  if (kinds.length > 0) note(`Left out, because the cluster or a controller makes them: ${kinds.join(', ')}.`);
}

function warnOfUncompared({ uncompared }: Comparison): void {
  for (const reason of new Set(uncompared.map((each) => each.reason))) {
    const keys = uncompared.filter((each) => each.reason === reason).map(({ key }) => key);
    warn(
      `${count(keys.length, 'record')} could not be compared in full (${reason.replace(/\.$/, '')}): ${listNames(keys)}`,
    );
  }
}

/** `annals diff --with` */
export async function compare(cli: Invocation, flags: CompareFlags, path: string): Promise<number> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'name', 'csv');
  const explainEmptiness = checkConditions(flags.where);
  const sides = await openSides(cli, flags);
  using progress = new Progress('Comparing');
  const comparison = await compareSides(cli, sides, path, flags);
  progress.stop();

  const { changes, same, uncompared } = comparison;
  if (format === 'table') printForPeople(comparison);
  else if (format === 'csv') printAsCsv(comparison);
  else if (format === 'name') for (const { key } of changes) print(safe(key));
  else await printItems(format, changes, comparison);
  if (format === 'table') summarize(comparison);
  warnOfUncompared(comparison);
  if (changes.length + same + uncompared.length === 0) {
    warn(`Neither side has ${path === '' ? 'anything to compare' : `a record that matches ${path}`}.`);
    explainEmptiness();
  }
  if (!flags.exitCode) return Exit.done;
  if (changes.length > 0) return Exit.failed;
  // Exiting 0 would tell a script that the sides are alike, when nothing at all is known.
  return same === 0 && uncompared.length > 0 ? Exit.unavailable : Exit.done;
}
