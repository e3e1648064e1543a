import { AnnalsError, hasCode } from '../../errors/index.ts';
import { formatDuration } from '../../query/index.ts';
import { formatBytes } from '../../text/index.ts';
import type { Invocation } from '../invocation.ts';
import { printData } from '../terminal/formats.ts';
import { note } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';
import { printTable } from '../terminal/table.ts';

interface RetentionFlags {
  /** Milliseconds. */
  maxAge?: number;
  maxBytes?: number;
  archiveMaxBytes?: number;
}

export async function retention(cli: Invocation, flags: RetentionFlags): Promise<void> {
  const { maxAge, maxBytes, archiveMaxBytes } = flags;
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  const { signal } = cli;
  const registry = await cli.connect();
  const { archive, oldest } = await registry.journal.status({ signal });
  if (archiveMaxBytes !== undefined && !archive) {
    const remedy = `Set one first: ${cli.command} archive set LOCATION`;
    throw new AnnalsError('REFUSED', `This registry has no archive for --archive-max-bytes to limit. ${remedy}`);
  }
  if ((maxAge ?? maxBytes ?? archiveMaxBytes) !== undefined) {
    await cli.nameTarget(registry);
    await registry.journal.setRetention({ maxAge: maxAge && maxAge / 1000, maxBytes, archiveMaxBytes }, { signal });
    using _progress = new Progress('Trimming history');
    await registry.journal.maintain({ signal }).catch((cause: unknown) => {
      if (!hasCode(cause, 'ARCHIVE_UNAVAILABLE')) throw cause;
      const outcome = 'The new limits are stored, and take full effect once the archive can be reached.';
      throw new AnnalsError(cause.code, `${cause.message}\n${outcome}`, { cause });
    });
    const { rev } = (await registry.journal.status({ signal })).oldest;
    if (rev > oldest.rev) note(`Dropped the history up to revision ${rev}.`);
  }
  const limits = await registry.journal.retention({ signal });
  if (format !== 'table') return printData(format, limits);
  const columns = {
    'MAX-AGE': formatDuration(limits.maxAge * 1000),
    'MAX-BYTES': formatBytes(limits.maxBytes),
    ...(archive && { 'ARCHIVE-MAX-BYTES': limits.archiveMaxBytes ? formatBytes(limits.archiveMaxBytes) : 'no limit' }),
  };
  printTable(Object.keys(columns), [Object.values(columns)]);
}
