import type { Stored } from '../../k8s/index.ts';
import { groupKind } from '../../k8s/objects.ts';
import { describeObjectId, isCrd, isNamespace } from './identity.ts';
import type { ClusterRun } from './run.ts';
import type { ObjectId } from './types.ts';

const CLAIM = { apiVersion: 'v1', kind: 'PersistentVolumeClaim' };

/**
 * The annotations that keep an object from being pruned, with the values that do so. The patterns are looser than those
 * of the tools that define them, because missing a mark would delete an object.
 */
const MARKS: Readonly<Record<string, RegExp>> = {
  'annals/keep': /^(?!\s*false\s*$)/i,
  'helm.sh/resource-policy': /^\s*keep\s*$/i,
  // Argo CD's Delete option is about removing a whole application, which Annals also does by pruning.
  'argocd.argoproj.io/sync-options': /(?:^|,)\s*(?:Prune|Delete)\s*=\s*(?:false|confirm)\s*(?:,|$)/i,
  'kustomize.toolkit.fluxcd.io/prune': /^\s*disabled\s*$/i,
  'kustomize.toolkit.fluxcd.io/reconcile': /^\s*disabled\s*$/i,
  'cli-utils.sigs.k8s.io/on-remove': /^\s*keep\s*$/i,
  'client.lifecycle.config.k8s.io/deletion': /^\s*detach\s*$/i,
};

/** The mark that protects an object, as `NAME: VALUE`. Flux takes its marks from labels too. */
function markOf({ metadata: { annotations, labels } }: Stored): string | undefined {
  const all = [...Object.entries(annotations ?? {}), ...Object.entries(labels ?? {})];
  return all.find(([name, value]) => Object.hasOwn(MARKS, name) && MARKS[name]!.test(value))?.join(': ');
}

/** What deleting this object would do to stored data, if anything. */
function dataLossOf(live: Stored): string | undefined {
  const kind = groupKind(live);
  if (kind === CLAIM.kind) return 'deleting a claim can delete its data';
  if (kind === 'PersistentVolume') return 'deleting a volume can delete its data';
  const spec = live.spec as { persistentVolumeClaimRetentionPolicy?: { whenDeleted?: string } } | undefined;
  const takesClaims =
    kind === 'StatefulSet.apps' && spec?.persistentVolumeClaimRetentionPolicy?.whenDeleted === 'Delete';
  return takesClaims ? 'this StatefulSet deletes its claims when it goes' : undefined;
}

/** Why an object's marks or stored data keep it from being pruned, if they do. */
export function whyProtected({ pruneVolumes }: ClusterRun, live: Stored): string | undefined {
  const mark = markOf(live);
  if (mark) return `it is marked ${mark}`;
  const loss = pruneVolumes ? undefined : dataLossOf(live);
  return loss && `${loss}, and takes --prune-volumes`;
}

/** Why a volume claim keeps its Namespace from being pruned, if one does. A StatefulSet's claims are in no set. */
export async function whyClaimsProtect(run: ClusterRun, live: Stored): Promise<string | undefined> {
  if (!isNamespace(live)) return undefined;
  const namespace = live.metadata.name;
  const { items } = await run.clients.dynamic().resource(CLAIM, namespace).list({ signal: run.signal });
  for (const claim of items) {
    const reason = whyProtected(run, claim);
    if (reason)
      return `${describeObjectId({ ...CLAIM, namespace, name: claim.metadata.name })} would go with it: ${reason}`;
  }
  return undefined;
}

/** Why a Namespace or a CRD, whose deletion takes other objects with it, needs a flag that was not given. */
export function whyTooWide({ pruneCrds, pruneNamespaces }: ClusterRun, id: ObjectId): string | undefined {
  if (isCrd(id) && !pruneCrds) return 'deleting a CRD deletes every object of its kind, and takes --prune-crds';
  if (!isNamespace(id) || pruneNamespaces) return undefined;
  return 'deleting a Namespace deletes all that is in it, and takes --prune-namespaces';
}
