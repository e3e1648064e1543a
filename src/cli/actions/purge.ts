import type { Invocation } from '../invocation.ts';
import { printData } from '../terminal/formats.ts';
import { print, warn } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';
import { count, safe } from '../terminal/text.ts';

export async function purge(cli: Invocation, { reason }: { reason?: string }, path: string): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  const registry = await cli.connect();
  await cli.nameTarget(registry);
  using _progress = new Progress('Rewriting history');
  const report = await registry.purge(path, { reason, signal: cli.signal });
  if (report.purged === 0 && !report.currentKept) {
    warn(`${report.key} does not exist, and had no past value. Unless it was purged before, check the path.`);
  }
  if (format !== 'table') return printData(format, report);
  print(`Purged ${count(report.purged, 'past value')} of ${safe(report.key)}.`);
  if (report.currentKept) print('Its current value stays. To purge that too, delete the record and purge again.');
  print('The values may remain in:');
  for (const place of report.beyondReach) print(`  - ${place}`);
}
