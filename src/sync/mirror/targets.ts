import { AnnalsError } from '../../errors/index.ts';
import type { RestMapping } from '../../k8s/index.ts';
import { pathOfKind, resolveKind } from '../../kinds/index.ts';
import { findByName, fullNameOf } from '../../query/index.ts';
import { builtInKinds, type MirroredKind, mirroredKindOf, parseRecordId, resourceNameOf } from './model/kinds.ts';
import { notes, type ResolvedScope, type WatchPosition } from './notes.ts';

/** Heartbeats, and copies of what other kinds hold. They are recorded only if `resources` names them. */
const SKIPPED = new Set([
  'leases.coordination.k8s.io',
  'leasecandidates.coordination.k8s.io',
  'endpoints',
  'events.events.k8s.io',
]);

/** What one watch covers: one kind, in one namespace or in all. */
export interface WatchTarget {
  /** Such as `pods` or `deployments.apps/shop`. */
  name: string;
  kind: MirroredKind;
  namespace: string | undefined;
  /** Nobody asked for this kind, and it has no collection of its own. It may come and go with the cluster's APIs. */
  isDiscovered: boolean;
}

/** A kind that is not to be recorded, and what readers are told about that. */
interface LeftOutKind {
  kind: MirroredKind;
  reason: string;
  isMinor?: true;
}

/** What a scope makes of a cluster's kinds. */
export interface TargetPlan {
  targets: Map<string, WatchTarget>;
  leftOut: LeftOutKind[];
  /** The kinds that the names in `resources` mean. A name that means none is absent. */
  named: Record<string, RestMapping>;
}

/** Divides kinds into targets and kinds that are left out. `mappings` must be in the cluster's order of preference. */
export function planTargets(scope: ResolvedScope, mappings: readonly RestMapping[]): TargetPlan {
  const all = [...builtInKinds.map(({ mapping }) => mapping), ...mappings];
  const named = findNamed(scope.resources, all);
  const wanted = new Set(Object.values(named).map(fullNameOf));
  const excluded = new Set(scope.exclude.flatMap((name) => findByName(all, name) ?? []).map(fullNameOf));
  const both = [...wanted].find((name) => excluded.has(name));
  if (both) throw new AnnalsError('INVALID', `${both} is both a resource and excluded. Drop one of the two.`);

  function whyLeftOut({ mapping }: MirroredKind): Omit<LeftOutKind, 'kind'> | undefined {
    const name = fullNameOf(mapping);
    if (wanted.has(name)) return undefined;
    if (SKIPPED.has(name))
      return { reason: 'the mirror skips heartbeats and copies, unless --resource names them', isMinor: true };
    if (excluded.has(name) || scope.exclude.includes('*') || scope.exclude.includes(mapping.group)) {
      return { reason: 'the mirror was told to exclude it' };
    }
    const isOutside = scope.namespaces.length > 0 && !mapping.namespaced && name !== 'namespaces';
    return isOutside ? { reason: 'it is in no namespace, and the mirror is limited to some' } : undefined;
  }

  const plan: TargetPlan = { targets: new Map(), leftOut: [], named };
  for (const kind of distinctKinds(all)) {
    const why = whyLeftOut(kind);
    const isDiscovered = !builtInKinds.includes(kind) && !wanted.has(resourceNameOf(kind));
    if (why) plan.leftOut.push({ kind, ...why });
    else for (const target of targetsOf(kind, scope)) plan.targets.set(target.name, { ...target, isDiscovered });
  }
  return plan;
}

function isWatchable({ verbs }: RestMapping): boolean {
  return !verbs || (verbs.includes('list') && verbs.includes('watch'));
}

function findNamed(resources: readonly string[], all: readonly RestMapping[]): Record<string, RestMapping> {
  const found = resources.flatMap((name) => {
    const mapping = findByName(all, name);
    if (mapping && !isWatchable(mapping)) {
      throw new AnnalsError('INVALID', `The cluster cannot watch ${fullNameOf(mapping)}, so it cannot be mirrored.`);
    }
    if (!mapping) return [];
    const { group, version, kind, resource, namespaced } = mapping;
    return [[name, { group, version, kind, resource, namespaced }] as const];
  });
  return Object.fromEntries(found);
}

/** Each kind that can be watched, once, in its preferred version. */
function distinctKinds(all: readonly RestMapping[]): MirroredKind[] {
  const [names, kinds] = [new Set<string>(), new Set<string>()];
  return all.filter(isWatchable).flatMap((mapping) => {
    const [name, kind] = [fullNameOf(mapping), `${pathOfKind(mapping)} ${mapping.kind}`];
    if (names.has(name) || kinds.has(kind)) return [];
    names.add(name);
    kinds.add(kind);
    return mirroredKindOf(mapping);
  });
}

function targetsOf(kind: MirroredKind, { namespaces }: ResolvedScope): Omit<WatchTarget, 'isDiscovered'>[] {
  const name = resourceNameOf(kind);
  const divided = namespaces.length > 0 && (kind.mapping.namespaced || name === 'namespaces');
  if (!divided) return [{ name, kind, namespace: undefined }];
  return namespaces.map((namespace) => ({ name: `${name}/${namespace}`, kind, namespace }));
}

/**
 * The targets that saved positions belong to, whether or not they are still in scope, each with the time up to which it was
 * recorded. A quiet kind's position is old, so the time at which it turned stale may tell more.
 */
export function positionedTargets(
  positions: ReadonlyMap<string, WatchPosition>,
  mappings: readonly RestMapping[],
  staleSince: ReadonlyMap<string, string>,
): Map<Omit<WatchTarget, 'isDiscovered'>, string> {
  const kinds = new Map([...mappings.map(mirroredKindOf), ...builtInKinds].map((kind) => [resourceNameOf(kind), kind]));
  const found = [...positions].flatMap(([note, position]) => {
    const name = note.slice(notes.position.length);
    const [kindName = '', namespace] = name.split('/');
    const kind = kinds.get(kindName);
    const times = [position.time, staleSince.get(kind?.collections[0] ?? '') ?? ''];
    return kind ? [[{ name, kind, namespace }, times.sort()[1]!] as const] : [];
  });
  return new Map(found);
}

/**
 * Refuses to exclude a bare name that means nothing, since a misspelt `secrets` would otherwise be recorded. A full name
 * may be of a kind that is yet to be installed, so the unknown ones among those are only returned.
 */
export function checkExclusions({ exclude }: ResolvedScope, mappings: readonly RestMapping[]): string[] {
  const unknown = exclude.filter(
    (name) =>
      name !== '*' &&
      !mappings.some(({ group }) => group === name) &&
      !findByName(mappings, name) &&
      !resolveKind([], name),
  );
  const bare = unknown.find((name) => !name.includes('.'));
  if (bare === undefined) return unknown;
  const advice = 'For a kind that is not installed yet, give its group too, as in widgets.example.com.';
  throw new AnnalsError('INVALID', `Cannot exclude "${bare}": the cluster has no such kind or API group. ${advice}`);
}

/** Returns a function that finds the target to which a stored record belongs, if there is one. */
export function targetFinder(targets: Map<string, WatchTarget>): (id: string) => WatchTarget | undefined {
  const byCollection = new Map([...targets.values()].map(({ kind }) => [kind.collections[0], kind]));
  return (id) => {
    const { collection, namespace, kind = byCollection.get(collection) } = parseRecordId(id);
    return kind && (targets.get(resourceNameOf(kind)) ?? targets.get(`${resourceNameOf(kind)}/${namespace}`));
  };
}
