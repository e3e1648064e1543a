import { formatBytes } from '../../text/index.ts';
import type { Invocation } from '../invocation.ts';
import { printData } from '../terminal/formats.ts';
import { print, warn } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';
import { count } from '../terminal/text.ts';

export async function compact(cli: Invocation, { keepHistory }: { keepHistory?: boolean }): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  const registry = await cli.connect();
  await cli.nameTarget(registry);
  using progress = new Progress();
  const report = await registry.compact({
    keepHistory,
    onProgress: ({ step }) => progress.update(step),
    signal: cli.signal,
  });
  const { rev, defragmented, bytesBefore, bytesAfter, alarmCleared, warnings } = report;
  if (format === 'table') {
    print(`Compacted etcd to revision ${rev}, and defragmented ${count(defragmented.length, 'member')}.`);
    print(`Its database went from ${formatBytes(bytesBefore)} to ${formatBytes(bytesAfter)}.`);
    if (alarmCleared) print('Its alarm is cleared, and it takes writes again.');
  } else await printData(format, report);
  for (const warning of warnings) warn(warning);
}
