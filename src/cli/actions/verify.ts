import { Exit } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { printCsv } from '../terminal/csv.ts';
import { printData } from '../terminal/formats.ts';
import { note, print } from '../terminal/output.ts';
import { paint } from '../terminal/paint.ts';
import { Progress } from '../terminal/progress.ts';
import { printTable } from '../terminal/table.ts';
import { count, safe } from '../terminal/text.ts';

export async function verify(cli: Invocation, { repair }: { repair?: boolean }): Promise<number> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'csv');
  const registry = await cli.connect();
  if (repair) await cli.nameTarget(registry);
  using progress = new Progress('Verifying');
  const report = await registry.verify({
    repair,
    onProgress: ({ done, total }) => progress.update('Verifying', done / total),
    signal: cli.signal,
  });

  const { ok, rev, checked, problems, omitted, repairs } = report;
  if (format === 'table' || format === 'csv') {
    for (const done of repairs) {
      if (format === 'csv') note(`Repaired: ${done}`);
      else print(`${paint('green', 'Repaired:')} ${safe(done)}`);
    }
    (format === 'csv' ? printCsv : printTable)(
      ['KIND', 'SUBJECT', 'PROBLEM'],
      problems.map(({ kind, subject, message }) => [kind, subject, message]),
    );
    const scope = [
      count(checked.segments, 'segment'),
      count(checked.changes, 'change') + (checked.archiveFiles === undefined ? '' : ' in etcd'),
      count(checked.records, 'record'),
      ...(checked.archiveFiles === undefined ? [] : [count(checked.archiveFiles, 'archive file')]),
    ];
    const verdict = ok ? 'no problems' : count(problems.length + omitted, 'problem');
    (format === 'csv' ? note : print)(`Checked ${scope.join(', ')} at revision ${rev}: ${verdict}.`);
  } else await printData(format, report);
  // A problem whose subject is the archive as a whole comes with its own advice.
  const location = checked.archiveFiles === undefined ? undefined : (await registry.journal.status()).archive?.location;
  if (!repair && problems.some(({ subject }) => subject !== location))
    note(`To mend what can be mended: ${cli.command} verify --repair`);
  return ok ? Exit.done : Exit.failed;
}
