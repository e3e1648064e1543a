import { AnnalsError, hasCode } from '../../errors/index.ts';
import { checkIntendedPath } from '../../query/index.ts';
import type { RestoreOptions } from '../../store/index.ts';
import { usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { ChangePrinter, warnOfGaps } from '../records/changes.ts';
import { describePoint } from '../records/points.ts';
import { subjectOf } from '../records/subject.ts';
import { note } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';
import { count } from '../terminal/text.ts';

type RestoreFlags = Pick<RestoreOptions, 'to' | 'dryRun' | 'reason'> & { namespace?: string };

export async function restore(cli: Invocation, options: RestoreFlags, path?: string): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'name');
  const { to, dryRun, reason, namespace } = options;
  if (path === undefined && namespace === undefined) throw usageError('Name what to restore: a path, or -n NAMESPACE.');
  if (path !== undefined) checkIntendedPath(path);
  const registry = await cli.connect();
  const { selection, query } = await subjectOf(registry, path ?? '', options);
  if (query.where.length > 0) throw usageError(`Name one of them, as ${path}/NAME, or restore all of deployment.`);
  if (!dryRun) await cli.nameTarget(registry);

  using progress = new Progress('Comparing');
  const onProgress = ({ done, total }: { done: number; total: number }): void =>
    progress.update(`Restoring ${count(total, 'record')}`, done / total);
  const printer = new ChangePrinter(format);
  const result = await registry
    .restore(selection, { to, dryRun, reason, onProgress, onChange: printer.add, signal: cli.signal })
    .catch((cause: unknown) => {
      if (!hasCode(cause, 'REFUSED')) throw cause;
      throw new AnnalsError(
        'REFUSED',
        cause.message.replace(/(?<=^ +)annals(?= get )/gm, () => cli.command),
        { cause },
      );
    });
  progress.stop();

  await printer.end(result);
  const outcome = dryRun ? 'A dry run, so nothing was written. Restoring' : 'Restored';
  note(`${outcome} to ${describePoint(to, result.to)}: ${printer.tally}.`);
  warnOfGaps(result.gaps);
}
