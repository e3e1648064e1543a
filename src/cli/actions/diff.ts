import type { Point } from '../../query/index.ts';
import { Exit } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { ChangePrinter, warnOfGaps } from '../records/changes.ts';
import { checkFreshness } from '../records/freshness.ts';
import { describePoint } from '../records/points.ts';
import { type SelectionFlags, subjectOf } from '../records/subject.ts';
import { note, warn } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';

interface DiffFlags extends SelectionFlags {
  from: Point;
  to?: Point;
  exitCode?: boolean;
}

export async function diff(cli: Invocation, options: DiffFlags, path = ''): Promise<number> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'name');
  const { from, to } = options;
  const registry = await cli.connect();
  const { selection, query } = await subjectOf(registry, path, options);
  await checkFreshness(cli, registry, selection, to);
  using progress = new Progress('Comparing');
  const printer = new ChangePrinter(format);
  const result = await registry.diff(selection, { ...query, from, to, onChange: printer.add, signal: cli.signal });
  progress.stop();

  const { invalid, gaps } = result;
  await printer.end(result);
  if (format === 'table' || from instanceof Date || to instanceof Date) {
    note(`From ${describePoint(from, result.from)} to ${describePoint(to, result.to)}: ${printer.tally}.`);
  }
  for (const { key, error } of invalid) warn(`${key} was not compared: ${error}`);
  warnOfGaps(gaps);
  return options.exitCode && Object.values(printer.counts).some(Boolean) ? Exit.failed : Exit.done;
}
