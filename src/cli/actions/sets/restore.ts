import { unrecordedSentences } from '../../../kinds/index.ts';
import type { Registry } from '../../../store/index.ts';
import { describeObjectId } from '../../../sync/apply/identity.ts';
import type { ApplyProgress } from '../../../sync/apply/types.ts';
import { restore } from '../../../sync/restore/restore.ts';
import type { RestoredObject, RestoreObjectsResult } from '../../../sync/restore/types.ts';
import { Exit } from '../../exit.ts';
import type { Invocation } from '../../invocation.ts';
import { checkCoverage } from '../../records/coverage.ts';
import { checkFreshness } from '../../records/freshness.ts';
import { noteLeftToControllers, printPastManifests } from '../../records/past-manifests.ts';
import { describePoint, resolveAsOf } from '../../records/points.ts';
import type { Reader } from '../../records/reader.ts';
import type { Subject } from '../../records/subject.ts';
import { printItems } from '../../terminal/items.ts';
import { note, printError, warn } from '../../terminal/output.ts';
import { Progress } from '../../terminal/progress.ts';
import { count, safe } from '../../terminal/text.ts';
import { formatInstant } from '../../terminal/time.ts';
import { connectCluster, nameCluster } from '../cluster-clients.ts';
import type { RestoreFlags } from '../restore.ts';
import { exitCodeFor } from './release.ts';
import { printFinding, tally } from './report.ts';

/** A plan says what will be done. */
const PLANNED: Readonly<Record<string, string>> = {
  created: 'to create',
  configured: 'to change',
  pruned: 'to delete',
  failed: 'cannot be restored',
};
const MOST_NAMED = 3;

/** All workloads share one collection. For a read, `deploy` means all of them, but for a restore only Deployments. */
function workloadKindOf({ kind, named }: Subject): string | undefined {
  return kind?.path === 'deployment' && !named ? kind.kind : undefined;
}

/** A Namespace or a CRD that is restored alone comes back empty. */
function noteEmptyReturns({ objects }: RestoreObjectsResult): void {
  for (const { kind, name, action } of objects) {
    if (action !== 'created') continue;
    if (kind === 'CustomResourceDefinition') note(`The objects of ${name} come back with: restore ${name}`);
    if (kind === 'Namespace' && objects.every(({ namespace }) => namespace !== name)) {
      note(`Any objects that were in ${name} come back with: restore -n ${name}`);
    }
  }
}

export async function printRestoreManifests(
  cli: Invocation,
  reader: Reader,
  subject: Subject,
  { to }: RestoreFlags,
): Promise<void> {
  const rev = await resolveAsOf(cli, reader, { at: to });
  await checkFreshness(cli, reader, subject.selection, to);
  await checkCoverage(cli, reader, subject, { at: to });
  const kind = workloadKindOf(subject);
  await printPastManifests(
    cli,
    reader,
    { ...subject, query: { labels: undefined, where: kind ? [`kind=${kind}`] : [] } },
    rev,
  );
}

function printPlan({ objects, leftToControllers }: RestoreObjectsResult): void {
  for (const object of objects) {
    if (object.action !== 'unchanged' || object.note) printFinding(PLANNED[object.action] ?? object.action, object);
  }
  noteLeftToControllers(Object.entries(leftToControllers));
}

function warnOfDeployers(objects: readonly RestoredObject[]): void {
  for (const tool of new Set(objects.flatMap(({ managedBy }) => managedBy ?? []))) {
    const names = objects.filter(({ managedBy }) => managedBy === tool).map(describeObjectId);
    const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : '';
    warn(
      `This may be undone by ${tool}, which manages ${names.slice(0, MOST_NAMED).join(', ')}${more}. Change its source too.`,
    );
  }
}

function warnOfLosses({ objects, unreadable, unrecorded, unmirrored }: RestoreObjectsResult): void {
  for (const object of objects) if (object.lost) warn(`${describeObjectId(object)} does not get back ${object.lost}.`);
  for (const { key, error } of unreadable) warn(`${key} is not restored, since it cannot be read: ${error}`);
  for (const sentence of unrecordedSentences(unrecorded, formatInstant)) warn(sentence);
  if (unmirrored > 0)
    note(`${count(unmirrored, 'record')} of no cluster left as is. Restore such records without --apply.`);
}

/** Puts objects back in the cluster. It prints the plan, and then only what turns out otherwise. */
export async function restoreInCluster(
  cli: Invocation,
  registry: Registry,
  subject: Subject,
  flags: RestoreFlags,
): Promise<number> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  const clients = await connectCluster(cli, { isMirrored: true });
  if (!flags.dryRun) nameCluster(clients);
  using progress = new Progress('Reading');
  let plan: RestoreObjectsResult | undefined;
  let settled = 0;
  const onPlan = (planned: RestoreObjectsResult): void => {
    plan = planned;
    progress.update('');
    if (format === 'table') printPlan(plan);
    warnOfDeployers(plan.objects);
    const counts = tally(plan.objects.map(({ action }) => PLANNED[action] ?? action));
    note(`The plan for ${describePoint(flags.to, plan.to)}: ${counts}.`);
  };
  const onProgress = (event: ApplyProgress): void => {
    if (event.type === 'warning') warn(event.message);
    else if (event.type === 'planned') progress.update('Checking', event.done / event.total);
    else if (event.type === 'waiting') note(safe(`${describeObjectId(event.object)}: ${event.message}`));
    else progress.update(++settled < plan!.objects.length ? 'Restoring' : '', settled / plan!.objects.length);
  };
  const options = {
    ...flags,
    selection: subject.selection,
    kind: workloadKindOf(subject),
    onPlan,
    onProgress,
    signal: cli.signal,
  };
  const result = await restore(registry, clients, options).catch((error: unknown) => {
    if (settled > 0) warn(`The restore was cut short. To do the rest, run it again with --to ${plan!.to}.`);
    throw error;
  });
  progress.stop();

  if (format !== 'table') await printItems(format, result.objects, result);
  for (const [at, object] of result.objects.entries()) {
    const planned = plan!.objects[at]!;
    const name = describeObjectId(object);
    if (object.error && (format !== 'table' || !planned.error)) printError(`${name}: ${object.error.message}`);
    else if (object.note && object.note !== planned.note) note(safe(`${name}: ${object.note}.`));
  }
  warnOfLosses(result);
  noteEmptyReturns(result);
  const counts = tally(result.objects.map(({ action }) => action));
  note(
    result.dryRun
      ? 'A dry run, so nothing was written.'
      : `${result.ok ? 'Restored' : 'Not all was restored'}: ${counts}.`,
  );
  return exitCodeFor(result) || (result.ok ? Exit.done : Exit.failed);
}
