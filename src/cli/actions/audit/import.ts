import { AnnalsError } from '../../../errors/index.ts';
import { type AuditImportReport, importAuditLog } from '../../../sync/audit/import.ts';
import { usageError } from '../../exit.ts';
import type { Invocation } from '../../invocation.ts';
import { printFieldsAsCsv } from '../../terminal/csv.ts';
import { printData } from '../../terminal/formats.ts';
import { print, warn } from '../../terminal/output.ts';
import { Progress } from '../../terminal/progress.ts';
import { printTable } from '../../terminal/table.ts';
import { count } from '../../terminal/text.ts';

const FORMATS = 'An audit log is JSON Lines or a JSON array, plain or gzipped. Export it as JSON, not as CSV or YAML.';

export async function importAudit(cli: Invocation, _options: object, files: string[]): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'csv');
  if (files.indexOf('-') !== files.lastIndexOf('-'))
    throw usageError('Standard input can be read only once. Give - once.');
  const registry = await cli.connect();
  await cli.nameTarget(registry);
  using progress = new Progress();
  const report = await importAuditLog(
    registry,
    files.map((file) => (file === '-' ? process.stdin : file)),
    {
      onProgress: ({ phase, file, lines }) =>
        progress.update(
          phase === 'reading' ? `Reading ${file}: ${count(lines, 'line')} so far` : 'Comparing with the history',
        ),
      signal: cli.signal,
    },
  );
  progress.stop();
  if (format === 'csv') printFieldsAsCsv(report);
  else await (format === 'table' ? printReport(report) : printData(format, report));
  const { lines, unreadable, firstUnreadable: first } = report;
  if (lines === 0) warn('The input has no entries.');
  if (!first) return;
  if (unreadable === lines)
    throw new AnnalsError('INVALID', `${first.file}, line ${first.line}: no entry could be read. ${FORMATS}`);
  warn(`${count(unreadable, 'line')} could not be read. The first is line ${first.line} of ${first.file}.`);
}

function printReport({ lines, matched, unmatched, passedOver, unreadable, added }: AuditImportReport): void {
  print(`Read ${count(lines, 'line')}, and stored ${count(added, 'new request')}.`);
  printTable(undefined, [
    ['Matched', matched, 'name the user of a recorded change'],
    ['Unmatched', unmatched, 'are writes that changed nothing recorded, or that raced with another user'],
    ['Passed over', passedOver, 'are reads, failures, dry runs, repeats, or outside what is recorded'],
    ['Unreadable', unreadable, 'are cut off, or are no audit events'],
  ]);
}
