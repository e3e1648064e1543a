import { checkIntended, compileQuery } from '../../query/index.ts';
import type { PurgeReport } from '../../store/index.ts';
import { readText } from '../../sync/manifests/text.ts';
import { Exit, usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { checkConditions } from '../records/hints.ts';
import { readerOf } from '../records/reader.ts';
import { givenQuery, type SelectionFlags, subjectOf } from '../records/subject.ts';
import { printCsv } from '../terminal/csv.ts';
import { printData } from '../terminal/formats.ts';
import { note, print, warn } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';
import { printTable } from '../terminal/table.ts';
import { count, safe } from '../terminal/text.ts';

interface PurgeFlags extends SelectionFlags {
  containing?: string;
  dryRun?: boolean;
  reason?: string;
}

/** Whether a text occurs in any string, number or field name of a value. */
function contains(value: unknown, text: string): boolean {
  if (typeof value !== 'object' || value === null) return String(value).includes(text);
  if (Array.isArray(value)) return value.some((item) => contains(item, text));
  return Object.entries(value).some(([name, field]) => name.includes(text) || contains(field, text));
}

/** Makes the test for `--containing`. An annotation may repeat the whole object as JSON, with the text escaped. */
async function searchFor(cli: Invocation, given: string): Promise<(value: unknown) => boolean> {
  // Editors and pasting leave white space around a file's text. Searching for that too would leave the password behind.
  const text = given === '-' ? (await readText('-', { signal: cli.signal })).text.trim() : given;
  if (text.trim() === '') throw usageError('The text of --containing is empty, and would choose every value.');
  const escaped = JSON.stringify(text).slice(1, -1);
  // Go's JSON encoder, which kubectl uses, also escapes these three characters.
  const byGo = escaped.replace(/[<>&]/g, (sign) => `\\u00${sign.charCodeAt(0).toString(16)}`);
  const spellings = [...new Set([text, escaped, byGo, encodeURIComponent(text)])];
  return (value) => spellings.some((spelling) => contains(value, spelling));
}

function printReport({ dryRun, purged, currentKept, records, beyondReach }: PurgeReport, subject: string): void {
  const isOne = records.every(({ key }) => key === subject);
  if (!isOne) {
    printTable(
      ['KEY', 'PAST VALUES', 'CURRENT VALUE'],
      records.map((record) => [record.key, record.purged, record.currentKept ? 'stays' : undefined]),
    );
  }
  const whose = isOne ? safe(subject) : count(records.filter((record) => record.purged > 0).length, 'record');
  const outcome = dryRun ? 'A dry run, so nothing was removed. It would purge' : 'Purged';
  print(`${outcome} ${count(purged, 'past value')} of ${whose}.`);
  if (currentKept && isOne) print('Its current value stays. To purge that too, delete the record and purge again.');
  else if (currentKept) print('Current values stay. To purge those too, change or delete them and purge again.');
  if (dryRun) return;
  print('The values may remain in:');
  for (const place of beyondReach) print(`  - ${place}`);
}

function printReportAsCsv({ dryRun, records, beyondReach }: PurgeReport): void {
  printCsv(
    ['KEY', 'PAST VALUES', 'CURRENT VALUE STAYS'],
    records.map(({ key, purged, currentKept }) => [key, purged, Boolean(currentKept)]),
  );
  if (dryRun) note('A dry run, so nothing was removed.');
  else note(['The values may remain in:', ...beyondReach].join('\n  - '));
}

export async function purge(cli: Invocation, options: PurgeFlags, path?: string): Promise<number> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'csv');
  const { namespace, containing, dryRun, reason } = options;
  if (path === undefined && namespace === undefined) {
    throw usageError("Name what to purge: a path, or -n NAMESPACE. '*' is every record.");
  }
  checkIntended(path ?? '*', givenQuery(options));
  const explainEmptiness = checkConditions(options.where);
  const search = containing === undefined ? undefined : await searchFor(cli, containing);
  const registry = await cli.connect();
  const { selection, query, typed } = await subjectOf(readerOf(registry, cli.signal), path ?? '', options);
  const tests = [compileQuery(query), search].filter((test) => test !== undefined);
  if (!dryRun) await cli.nameTarget(registry);

  using progress = new Progress('Reading history');
  const report = await registry.purge(selection, {
    ...(tests.length > 0 && { where: (value) => tests.every((holds) => holds(value)) }),
    dryRun,
    reason,
    onProgress: ({ done, total }) => progress.update(dryRun ? 'Reading history' : 'Rewriting history', done / total),
    signal: cli.signal,
  });
  progress.stop();
  if (format === 'table') printReport(report, typed);
  else if (format === 'csv') printReportAsCsv(report);
  else await printData(format, report);

  const unreadable = report.records.filter((record) => record.unreadable > 0);
  if (unreadable[0]) {
    warn(
      `Values of ${count(unreadable.length, 'record')}, such as ${unreadable[0].key}, cannot be read, so they were ` +
        'not searched and stay. Set ANNALS_KEYRING if they are encrypted, or purge those records without a condition.',
    );
  } else if (report.purged === 0 && !report.currentKept) {
    explainEmptiness();
    const absence =
      tests.length > 0 ? `No value of ${typed} matches` : `${typed} does not exist, and had no past value`;
    warn(`${absence}. Unless it was purged before, check the ${tests.length > 0 ? 'condition' : 'path'}.`);
  }
  return unreadable.length > 0 ? Exit.failed : Exit.done;
}
