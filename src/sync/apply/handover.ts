import { KubeApiError, type ManagedFieldsEntry, type Stored } from '../../k8s/index.ts';
import { LAST_APPLIED } from '../../kinds/index.ts';
import { type Fields, isFields } from '../../text/index.ts';
import type { NamedObject } from '../manifests/manifest.ts';
import { managerOfSet, ownedFieldsOf, RESTORE_MANAGER } from './attribution.ts';
import { descend, difference, has, setOf, stepsTo, union } from './field-sets.ts';
import { pathOfField } from './schema-faults.ts';

// A server-side apply removes only fields that its manager owns. So before the apply, a set may take over fields from
// client-side kubectl, from a restore, or from nobody, by rewriting the object's `managedFields`.

const KUBECTL_MANAGER = 'kubectl-client-side-apply';

/** The managers that make way for the set. kubectl does so once: after that, its applies are another's edits. */
export function predecessorsOf(set: string, live: Stored): ManagedFieldsEntry[] {
  const isAdopted = !ownedFieldsOf(set, live) && live.metadata.annotations?.[LAST_APPLIED] !== undefined;
  return (live.metadata.managedFields ?? []).filter(
    ({ manager, subresource }) =>
      !subresource && (manager === RESTORE_MANAGER || (isAdopted && manager === KUBECTL_MANAGER)),
  );
}

/** The fields that the set inherits from kubectl, and so removes unless its manifest has them. */
export function inheritedFrom(predecessors: readonly ManagedFieldsEntry[]): Fields {
  return predecessors
    .filter(({ manager }) => manager === KUBECTL_MANAGER)
    .reduce<Fields>((all, each) => union(all, each.fieldsV1), {});
}

/**
 * The defaults that made the server refuse a manifest, such as `rollingUpdate` once the strategy is `Recreate`. Each is
 * a field of the live object that the manifest lacks, and is given by its steps. With `force` it may have an owner.
 */
export function blockingDefaults(error: unknown, manifest: NamedObject, live: Stored, force: boolean): string[][] {
  const causes = error instanceof KubeApiError && error.code === 'INVALID' ? error.causes : [];
  const isFree = (steps: string[]): boolean =>
    force ||
    !live.metadata.managedFields?.some(
      ({ manager, fieldsV1 }) => has(fieldsV1, steps) && ![KUBECTL_MANAGER, RESTORE_MANAGER].includes(manager ?? ''),
    );
  const isBlocker = (steps: string[]): boolean =>
    steps.reduce(descend, live) !== undefined && steps.reduce(descend, manifest) === undefined && isFree(steps);
  return causes
    .filter(({ reason }) => reason === 'FieldValueForbidden' || reason === 'FieldValueInvalid')
    .flatMap(({ field = '' }) => {
      const [own, found] = [manifest, live].map((object) => stepsTo(object, pathOfField(object, field)) ?? []);
      const steps = found!.length > own!.length ? found! : own!;
      if (steps.length < 2 || isBlocker(steps)) return steps.length < 2 ? [] : [steps];
      // Of two fields that exclude each other, such as the sources of a volume, the server may name either.
      const parent = steps.length > 2 ? steps.slice(0, -1).reduce(descend, live) : undefined;
      const siblings = Object.entries(isFields(parent) ? parent : {}).filter(([, value]) => isFields(value));
      return siblings.map(([name]) => [...steps.slice(0, -1), `f:${name}`]).filter(isBlocker);
    });
}

/** What a set takes over. */
export interface Handover {
  predecessors: ManagedFieldsEntry[];
  blockers: string[][];
  /** The fields that the manifest sets. */
  applied: unknown;
}

/** The object's `managedFields` after a handover. A restore gives up only what the manifest sets. */
export function managersAfter(
  set: string,
  live: Stored,
  { predecessors, blockers, applied }: Handover,
): ManagedFieldsEntry[] {
  const blocking = blockers.map(setOf).reduce(union, {});
  const own = ownedFieldsOf(set, live);
  const taken = union(union(own?.fieldsV1, inheritedFrom(predecessors)), blocking);
  const others = (live.metadata.managedFields ?? [])
    .filter((entry) => entry !== own && !(predecessors.includes(entry) && entry.manager === KUBECTL_MANAGER))
    .map((entry) => ({
      ...entry,
      fieldsV1: difference(entry.fieldsV1, predecessors.includes(entry) ? union(blocking, applied) : blocking),
    }));
  const fresh = { manager: managerOfSet(set), operation: 'Apply', apiVersion: live.apiVersion, fieldsType: 'FieldsV1' };
  return [...others, { ...(own ?? fresh), fieldsV1: taken }] as ManagedFieldsEntry[];
}
