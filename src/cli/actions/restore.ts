import { AnnalsError } from '../../errors/index.ts';
import { mirrorSource } from '../../keys/mirror-source.ts';
import { checkIntendedPath } from '../../query/index.ts';
import type { Registry, RestoreOptions } from '../../store/index.ts';
import { OwnedRecordError } from '../../store/internal.ts';
import type { RestoreObjectsOptions } from '../../sync/restore/types.ts';
import { usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { ChangePrinter, warnOfGaps } from '../records/changes.ts';
import { describePoint } from '../records/points.ts';
import { readerOf } from '../records/reader.ts';
import { type Subject, subjectOf } from '../records/subject.ts';
import { note } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';
import { count, shellWord } from '../terminal/text.ts';

/** The flags of `annals restore`. */
export interface RestoreFlags extends Omit<RestoreObjectsOptions, 'selection'>, Pick<RestoreOptions, 'to'> {
  namespace?: string;
  apply?: boolean;
}

const ONLY_WITH_APPLY = ['wait', 'timeout', 'prune', 'force'] as const;

function checkFlags(flags: RestoreFlags, path: string | undefined): void {
  if (path === undefined && flags.namespace === undefined)
    throw usageError('Name what to restore: a path, or -n NAMESPACE.');
  if (path !== undefined) checkIntendedPath(path);
  const idle = flags.apply ? undefined : ONLY_WITH_APPLY.find((flag) => flags[flag] !== undefined);
  if (idle) throw usageError(`--${idle} is for putting objects back in the cluster. Pass --apply too.`);
  if (!flags.prune && (flags.pruneNamespaces || flags.pruneCrds || flags.pruneVolumes)) {
    throw usageError('--prune-namespaces, --prune-crds and --prune-volumes only widen --prune. Pass that too.');
  }
}

export async function restore(cli: Invocation, flags: RestoreFlags, path?: string): Promise<number | void> {
  checkFlags(flags, path);
  const format = flags.apply
    ? cli.format('table', 'json', 'jsonl', 'yaml')
    : cli.format('table', 'json', 'jsonl', 'yaml', 'name', 'csv', 'manifest');
  const registry = await cli.connect();
  const reader = readerOf(registry, cli.signal);
  const subject = await subjectOf(reader, path ?? '', flags);
  if (format === 'manifest')
    return (await import('./sets/restore.ts')).printRestoreManifests(cli, reader, subject, flags);
  if (flags.apply) return (await import('./sets/restore.ts')).restoreInCluster(cli, registry, subject, flags);
  if (subject.query.where.length > 0)
    throw usageError(`A ${subject.kind!.kind} is restored in the cluster. Pass --apply.`);
  return restoreRecords(cli, registry, subject, flags, new ChangePrinter(format));
}

/** The refusal for mirrored records, with the command that does the job. It names a fixed point, since `10m` moves on. */
function pointToApply(cli: Invocation, { typed }: Subject, { to, reason }: RestoreFlags, cause: Error): AnnalsError {
  const point = to instanceof Date ? to.toISOString() : to;
  const command = `${cli.command} restore ${typed} --to ${point}`;
  const apply = `${command} --apply${reason === undefined ? '' : ` --reason ${shellWord(reason)}`}`;
  const message = `${cause.message}\n  ${apply}\nAdd --dry-run to see the plan. Or, with kubectl pointed at that cluster:\n  ${command} -o manifest | kubectl apply -f -`;
  return new AnnalsError('REFUSED', message, { cause });
}

async function restoreRecords(
  cli: Invocation,
  registry: Registry,
  subject: Subject,
  flags: RestoreFlags,
  printer: ChangePrinter,
): Promise<void> {
  const { to, dryRun, reason } = flags;
  if (!dryRun) await cli.nameTarget(registry);
  using progress = new Progress('Comparing');
  const onProgress = ({ done, total }: { done: number; total: number }): void =>
    progress.update(`Restoring ${count(total, 'record')}`, done / total);
  const result = await registry
    .restore(subject.selection, { to, dryRun, reason, onProgress, onChange: printer.add, signal: cli.signal })
    .catch((cause: unknown) => {
      if (!(cause instanceof OwnedRecordError && cause.owner === mirrorSource.name)) throw cause;
      throw pointToApply(cli, subject, flags, cause);
    });
  progress.stop();

  await printer.end(result);
  const outcome = dryRun ? 'A dry run, so nothing was written. Restoring' : 'Restored';
  note(`${outcome} to ${describePoint(to, result.to)}: ${printer.tally}.`);
  warnOfGaps(result.gaps);
}
