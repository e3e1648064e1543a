import { AnnalsError } from '../../errors/index.ts';
import type { ClientSet } from '../../k8s/index.ts';
import { NAMESPACE_NAME } from '../../k8s/objects.ts';
import type { Registry } from '../../store/index.ts';
import { copyJson } from '../../text/index.ts';
import { bindCluster } from '../cluster-binding.ts';
import { Manifest, toManifests } from '../manifests/manifest.ts';
import { publish } from './publish.ts';
import { readRelease } from './releases.ts';
import { checkSetName, withSetLock } from './run.ts';
import { toTargets } from './targets.ts';
import type { ApplyOptions, ApplyResult } from './types.ts';

function manifestsOf({ manifests, set, prune, allowEmpty }: ApplyOptions): Manifest[] {
  const all = manifests.flatMap((each, at) =>
    each instanceof Manifest ? each : toManifests([{ value: copyJson(each ?? null) }], `manifests[${at}]`),
  );
  if (all.length > 0 || allowEmpty) return all;
  const advice = `To remove all of ${set} from the cluster, pass --allow-empty and --prune.`;
  throw new AnnalsError(prune ? 'REFUSED' : 'INVALID', `The input is empty: it holds no objects. ${advice}`);
}

/**
 * Stores `manifests` as the next release of a set, and applies them server-side.
 *
 * Faulty input or the wrong cluster makes the call reject before anything is written. If the cluster refuses an object,
 * the other objects are still applied, and the result's `ok` is false. Only an abort or a failure of the registry
 * rejects midway, and applying again then completes the release. Applies of one set take turns.
 */
export async function apply(registry: Registry, clients: ClientSet, options: ApplyOptions): Promise<ApplyResult> {
  const { set, dryRun, signal } = options;
  checkSetName(set);
  if (options.namespace !== undefined && !NAMESPACE_NAME.test(options.namespace)) {
    throw new AnnalsError('INVALID', `${JSON.stringify(options.namespace)} cannot be the name of a namespace.`);
  }
  const manifests = manifestsOf(options);
  await bindCluster(registry, clients, { checkOnly: dryRun, signal });
  return withSetLock(registry, clients, options, async (run) => {
    const previous = await readRelease(registry, set, { signal });
    // If the user leaves out the namespace once, the set must not move to another and be pruned from the old one.
    const namespace = options.namespace ?? previous?.namespace ?? clients.dynamic().defaultNamespace;
    const targets = await toTargets(run, manifests, namespace);
    const spare = (): string | undefined => (options.prune ? undefined : 'it has left the set; --prune deletes it');
    return publish(run, { targets, previous, namespace, credentials: options.credentials, spare });
  });
}
