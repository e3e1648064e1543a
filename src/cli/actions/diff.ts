import type { Selection } from '../../keys/index.ts';
import { isEventPath, recordIdOf } from '../../kinds/index.ts';
import type { Point } from '../../query/index.ts';
import { type Difference, type HistoryOptions, isChange } from '../../store/index.ts';
import { Exit, usageError } from '../exit.ts';
import type { FleetFlags } from '../fleet.ts';
import type { Invocation } from '../invocation.ts';
import { ChangePrinter, warnOfGaps } from '../records/changes.ts';
import { checkCoverage, explainAbsence } from '../records/coverage.ts';
import { checkFreshness } from '../records/freshness.ts';
import { checkConditions } from '../records/hints.ts';
import { describePoint } from '../records/points.ts';
import type { Asked, Reader } from '../records/reader.ts';
import { type SelectionFlags, subjectOf, withBothHalves } from '../records/subject.ts';
import { note, warn } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';

interface DiffFlags extends SelectionFlags, FleetFlags {
  with?: string;
  from?: Point;
  to?: Point;
  by?: string;
  exitCode?: boolean;
}

/** The ids of the records that someone changed between two points. */
async function changedBy(reader: Reader, selection: Selection, options: Asked<HistoryOptions>): Promise<Set<string>> {
  const ids = new Set<string>();
  for await (const event of reader.history(selection, options)) if (isChange(event)) ids.add(recordIdOf(event.key));
  return ids;
}

export async function diff(cli: Invocation, options: DiffFlags, path = ''): Promise<number> {
  if (options.with !== undefined)
    return (await import('./compare.ts')).compare(cli, { ...options, with: options.with }, path);
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'name', 'csv');
  const { from, to, by } = options;
  if (from === undefined) throw usageError('Say what to compare with: --from POINT, or --with [CLUSTER:]NAMESPACE.');
  if ((options.cluster ?? options.fleet) !== undefined) {
    throw usageError(
      '--cluster and --fleet name the clusters for --with. Choose one registry with --endpoints and --prefix.',
    );
  }
  const explainEmptiness = checkConditions(options.where);
  const reader = await cli.reader();
  const subject = withBothHalves(await subjectOf(reader, path, options));
  const { selection, query } = subject;
  await checkFreshness(cli, reader, selection, to);
  const isBackwards = to !== undefined && typeof from === typeof to && from > to;
  const span = isBackwards ? { since: to, until: from } : { since: from, until: to };
  const isKnownEmpty = await checkCoverage(cli, reader, subject, span);
  using progress = new Progress('Comparing');
  const printer = new ChangePrinter(format);
  const chosen = by === undefined ? undefined : await changedBy(reader, selection, { ...span, by, signal: cli.signal });
  // Events come and go by the hundred, and are no part of what was changed.
  const onChange = (change: Difference): unknown =>
    (isEventPath(change.key) && !subject.isEvents) ||
    chosen?.has(recordIdOf(change.key)) === false ||
    printer.add(change);
  const result = await reader.diff(selection, { ...query, from, to, onChange, signal: cli.signal });
  progress.stop();

  const { invalid, gaps } = result;
  await printer.end(result);
  const differs = Object.values(printer.counts).some(Boolean);
  if (format === 'table' || from instanceof Date || to instanceof Date) {
    const isEmpty = !differs && format === 'table' && (await isKnownEmpty());
    const why = isEmpty ? await explainAbsence(cli, reader, subject, options.namespace, to) : '';
    note(`From ${describePoint(from, result.from)} to ${describePoint(to, result.to)}: ${printer.tally}.${why}`);
  }
  for (const { key, error } of invalid) warn(`${key} was not compared: ${error}`);
  warnOfGaps(gaps);
  if (!differs) explainEmptiness();
  return options.exitCode && differs ? Exit.failed : Exit.done;
}
