import { type RecoverOptions, recoverRegistry } from '../../../store/index.ts';
import type { Invocation } from '../../invocation.ts';
import { printData } from '../../terminal/formats.ts';
import { print, warn } from '../../terminal/output.ts';
import { Progress } from '../../terminal/progress.ts';
import { count, safe } from '../../terminal/text.ts';
import { describeRevision } from './describe.ts';

export async function recover(
  cli: Invocation,
  { timeline, rev }: Pick<RecoverOptions, 'timeline' | 'rev'>,
  location: string,
): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  const target = await cli.target();
  await cli.nameTarget({ prefix: target.prefix ?? '/annals' });
  using progress = new Progress('Reading the archive');
  const report = await recoverRegistry(location, {
    ...target,
    timeline,
    rev,
    onProgress: ({ done }) => progress.update(`Recovered ${count(done, 'record')}`),
    signal: cli.signal,
  });
  progress.stop();
  if (format === 'table') {
    const history = report.changes === undefined ? 'their history' : count(report.changes, 'change');
    const what = `${count(report.records, 'record')} and ${history}`;
    print(`Recovered ${what}, up to ${describeRevision(report)}, from the timeline ${safe(report.timeline)}.`);
    const later =
      rev === undefined ? 'Any later change was not in the archive.' : 'Later changes stay in that timeline.';
    print(`${later} The registry goes on using this archive.`);
  } else await printData(format, report);
  for (const warning of report.warnings) warn(warning);
}
