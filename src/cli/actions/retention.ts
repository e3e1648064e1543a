import { AnnalsError, hasCode } from '../../errors/index.ts';
import { formatDuration } from '../../query/index.ts';
import type { JournalStatus } from '../../store/index.ts';
import { formatBytes } from '../../text/index.ts';
import { usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { printCsv } from '../terminal/csv.ts';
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

/** The limits, and whether there is an archive. */
type Limits = Pick<JournalStatus, 'retention' | 'archive'>;

async function readThroughGateway(cli: Invocation, flags: RetentionFlags): Promise<Limits> {
  if (Object.keys(flags).length > 0) {
    throw usageError(
      'Changing the limits needs etcd, and cannot be done through a gateway. Name etcd with --endpoints.',
    );
  }
  const report = await (await cli.reader()).report();
  if ('full' in report) return report.full.journal;
  throw new AnnalsError('FORBIDDEN', 'The limits are shown only to those who may read every path.');
}

async function applyInEtcd(cli: Invocation, { maxAge, maxBytes, archiveMaxBytes }: RetentionFlags): Promise<Limits> {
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
  return { retention: await registry.journal.retention({ signal }), archive };
}

export async function retention(cli: Invocation, flags: RetentionFlags): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'csv');
  const { retention: limits, archive } = await (cli.server === undefined ? applyInEtcd : readThroughGateway)(
    cli,
    flags,
  );
  if (format === 'csv') {
    const row = [limits.maxAge, limits.maxBytes, limits.archiveMaxBytes];
    return printCsv(['MAX-AGE-SECONDS', 'MAX-BYTES', 'ARCHIVE-MAX-BYTES'], [row]);
  }
  if (format !== 'table') return printData(format, limits);
  const columns = {
    'MAX-AGE': formatDuration(limits.maxAge * 1000),
    'MAX-BYTES': formatBytes(limits.maxBytes),
    ...(archive && { 'ARCHIVE-MAX-BYTES': limits.archiveMaxBytes ? formatBytes(limits.archiveMaxBytes) : 'no limit' }),
  };
  printTable(Object.keys(columns), [Object.values(columns)]);
}
