import { AnnalsError } from '../../../errors/index.ts';
import type { ClientSet } from '../../../k8s/index.ts';
import type { Registry } from '../../../store/index.ts';
import { describeObjectId } from '../../../sync/apply/identity.ts';
import type { ApplyProgress, ApplyResult, ReleaseOptions } from '../../../sync/apply/types.ts';
import { Exit, exitCodeOf } from '../../exit.ts';
import type { Invocation } from '../../invocation.ts';
import { printItems } from '../../terminal/items.ts';
import { note, printError, warn } from '../../terminal/output.ts';
import { Progress } from '../../terminal/progress.ts';
import { safe } from '../../terminal/text.ts';
import { connectCluster, nameCluster } from '../cluster-clients.ts';
import { printFinding, tally } from './report.ts';

/** The flags that apply and rollback share. */
export interface ReleaseFlags extends Omit<ReleaseOptions, 'set' | 'allowBreakingChanges'> {
  allowBreaking?: boolean;
}

/** Connects to the registry and the cluster. With `writes`, it names both on standard error. */
export async function connectBoth(cli: Invocation, writes: boolean): Promise<[Registry, ClientSet]> {
  const registry = await cli.connect({ readOnly: !writes });
  const clients = await connectCluster(cli);
  if (writes) {
    await cli.nameTarget(registry);
    nameCluster(clients);
  }
  return [registry, clients];
}

/** A refusal or a timeout has its own code only when nothing else failed. */
export function exitCodeFor({ objects }: Pick<ApplyResult, 'objects'>): number {
  const codes = objects.flatMap(({ error }) => (error ? exitCodeOf(new AnnalsError(error.code, error.message)) : []));
  if (codes.length === 0) return Exit.done;
  return [Exit.refused, Exit.unavailable].find((code) => codes.every((each) => each === code)) ?? Exit.failed;
}

function summary({ set, release, rollbackTo, dryRun, ok, objects }: ApplyResult): string {
  const name = `${set}#${release}${rollbackTo ? `, a rollback to #${rollbackTo}` : ''}`;
  const counts = tally(objects.map(({ action }) => action));
  return dryRun
    ? `Dry run of ${name}: ${counts}. Nothing was written.`
    : `Release ${name}${ok ? '' : ' failed'}: ${counts}.`;
}

/** Makes a release through `publish`, prints it as it happens, and returns the exit code. */
export async function runRelease(
  cli: Invocation,
  flags: ReleaseFlags,
  publish: (registry: Registry, clients: ClientSet, options: Omit<ReleaseOptions, 'set'>) => Promise<ApplyResult>,
): Promise<number> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  const { dryRun, allowBreaking: allowBreakingChanges } = flags;
  const [registry, clients] = await connectBoth(cli, !dryRun);
  using progress = new Progress();
  const counts = { settled: 0, total: 0 };
  const onProgress = (event: ApplyProgress): void => {
    if (event.type === 'warning') warn(event.message);
    else if (event.type === 'queued') note(`Waiting for another apply of ${event.set} to finish.`);
    else if (event.type === 'planned') progress.update('Checking', event.done / (counts.total = event.total));
    else if (event.type === 'waiting') note(safe(`${describeObjectId(event.object)}: ${event.message}`));
    else {
      const { result } = event;
      progress.update(++counts.settled < counts.total ? 'Applying' : '', counts.settled / counts.total);
      if (format === 'table') printFinding(result.action, dryRun ? result : { ...result, changes: [] });
    }
  };
  const options = { ...flags, allowBreakingChanges, onProgress, signal: cli.signal };
  const result = await publish(registry, clients, options).catch((error: unknown) => {
    if (!dryRun && counts.settled > 0) warn('The release was cut short. What it has applied stays in the cluster.');
    throw error;
  });
  progress.stop();
  if (format !== 'table') await printItems(format, result.objects, result);
  // A table has shown what failed to apply, but not what failed afterwards.
  for (const { error, action } of result.objects) {
    if (error && (format !== 'table' || action !== 'failed')) printError(error.message);
  }
  note(summary(result));
  return exitCodeFor(result);
}
