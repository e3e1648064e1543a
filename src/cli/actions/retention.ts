import { formatDuration } from '../../store/query/time.ts';
import type { Invocation } from '../invocation.ts';
import { printData } from '../terminal/formats.ts';
import { note } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';
import { printTable } from '../terminal/table.ts';
import { formatBytes } from '../terminal/text.ts';

interface RetentionFlags {
  /** Milliseconds. */
  maxAge?: number;
  maxBytes?: number;
}

export async function retention(cli: Invocation, { maxAge, maxBytes }: RetentionFlags): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  const { signal } = cli;
  const registry = await cli.connect();
  if (maxAge !== undefined || maxBytes !== undefined) {
    await cli.nameTarget(registry);
    const before = (await registry.journal.status({ signal })).oldest.rev;
    await registry.journal.setRetention({ maxAge: maxAge && maxAge / 1000, maxBytes }, { signal });
    using _progress = new Progress('Trimming history');
    await registry.journal.maintain({ signal });
    const { rev } = (await registry.journal.status({ signal })).oldest;
    if (rev > before) note(`Dropped the history up to revision ${rev}.`);
  }
  const limits = await registry.journal.retention({ signal });
  if (format !== 'table') return printData(format, limits);
  printTable(['MAX-AGE', 'MAX-BYTES'], [[formatDuration(limits.maxAge * 1000), formatBytes(limits.maxBytes)]]);
}
