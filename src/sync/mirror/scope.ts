import { AnnalsError } from '../../errors/index.ts';
import { type ClientSet, formatSelector, type RestMapping, UnknownResourceError } from '../../k8s/index.ts';
import { NAMESPACE_NAME } from '../../k8s/objects.ts';
import { encodeSegment } from '../../keys/index.ts';
import { credentialRule } from '../../kinds/index.ts';
import { compileLabelSelector } from '../../query/index.ts';
import {
  builtInKind,
  builtInKinds,
  type MirroredKind,
  mirroredKindOf,
  parseRecordId,
  resourceNameOf,
} from './model/kinds.ts';
import type { ResolvedScope, SavedScope } from './notes.ts';
import type { MirrorContentOptions } from './types.ts';

/** What one watch covers: one kind, in one namespace or in all. */
export interface WatchTarget {
  /** Such as `pods` or `deployments.apps/shop`. */
  name: string;
  kind: MirroredKind;
  namespace: string | undefined;
}

function tidy(names: readonly string[] = []): string[] {
  return [...new Set(names)].sort();
}

function excluded(kindName: string): string {
  const kind = builtInKind(kindName);
  if (kind) return resourceNameOf(kind);
  const known = builtInKinds.map(({ mapping }) => mapping.resource).join(', ');
  throw new AnnalsError('INVALID', `Cannot exclude ${JSON.stringify(kindName)}. The built-in kinds are: ${known}.`);
}

/** Checks the options that decide what is stored, fills in their defaults, and sorts their lists. */
export function resolveScope(options: MirrorContentOptions): ResolvedScope {
  const { secrets = 'withhold', clusterName = 'default' } = options;
  const [namespaces, resources] = [tidy(options.namespaces), tidy(options.resources)];
  const labels = formatSelector(options.labels);
  compileLabelSelector(labels);
  if (clusterName === '') throw new AnnalsError('INVALID', "The cluster's name is empty. Give one, or leave it out.");
  if (resources.includes('')) throw new AnnalsError('INVALID', 'A resource is empty. Name a kind, such as leases.');
  for (const segment of [clusterName, ...resources]) encodeSegment(segment);
  const malformed = namespaces.find((namespace) => !NAMESPACE_NAME.test(namespace));
  if (malformed !== undefined) {
    const rule = 'Use up to 63 lower-case letters, digits and hyphens.';
    throw new AnnalsError('INVALID', `${JSON.stringify(malformed)} cannot be a namespace's name. ${rule}`);
  }
  if (secrets !== 'withhold' && secrets !== 'encrypt') {
    throw new AnnalsError('INVALID', `secrets must be "withhold" or "encrypt", not ${JSON.stringify(secrets)}.`);
  }
  credentialRule(options.credentials);
  const credentials = { add: tidy(options.credentials?.add), exempt: tidy(options.credentials?.exempt) };
  const exclude = tidy(options.exclude?.map(excluded));
  return { namespaces, labels, resources, exclude, secrets, credentials, clusterName };
}

/** The scope's credential names, plus those that the last mirror added. One run without the flag then leaks nothing. */
export function credentialNames(scope: ResolvedScope, saved: SavedScope | undefined): ResolvedScope['credentials'] {
  const { add, exempt } = scope.credentials;
  const kept = saved?.credentials?.add.filter((name) => !exempt.includes(name)) ?? [];
  return { add: tidy([...kept, ...add]), exempt };
}

/** How the cluster serves a kind that a user named, or undefined if it does not. */
export async function findMapping(
  clients: ClientSet,
  kindName: string,
  signal?: AbortSignal,
): Promise<RestMapping | undefined> {
  const mapping = await clients
    .restMapper()
    .resolve(kindName, { signal })
    .catch((error: unknown) => {
      if (error instanceof UnknownResourceError) return undefined;
      throw error;
    });
  if (!mapping) return undefined;
  if (mapping.verbs && !mapping.verbs.includes('watch')) {
    throw new AnnalsError(
      'INVALID',
      `The cluster cannot watch ${resourceNameOf({ mapping })}, so it cannot be mirrored.`,
    );
  }
  const { group, version, kind, resource, namespaced } = mapping;
  return { group, version, kind, resource, namespaced };
}

/** How the cluster serves each of `resources`, or how it last did. A kind that was never served is left out. */
export async function findMappings(
  clients: ClientSet,
  { resources, exclude }: ResolvedScope,
  earlier: Record<string, RestMapping> = {},
  signal?: AbortSignal,
): Promise<Record<string, RestMapping>> {
  const found = resources.map(async (kindName) => {
    const mapping = builtInKind(kindName)?.mapping ?? (await findMapping(clients, kindName, signal));
    if (mapping && exclude.includes(resourceNameOf({ mapping }))) {
      throw new AnnalsError('INVALID', `${kindName} is both a resource and excluded. Drop one of the two.`);
    }
    return mapping ? [[kindName, mapping] as const] : Object.entries(earlier).filter(([name]) => name === kindName);
  });
  return Object.fromEntries((await Promise.all(found)).flat());
}

/** The targets that cover one kind. */
export function targetsOfKind(kind: MirroredKind, { namespaces }: ResolvedScope): WatchTarget[] {
  const name = resourceNameOf(kind);
  const divided = namespaces.length > 0 && (kind.mapping.namespaced || name === 'namespaces');
  if (!divided) return [{ name, kind, namespace: undefined }];
  return namespaces.map((namespace) => ({ name: `${name}/${namespace}`, kind, namespace }));
}

/** All of a scope's targets, by name. */
export function watchTargetsOf(scope: ResolvedScope, served: Record<string, RestMapping>): Map<string, WatchTarget> {
  const inScope = (kind: MirroredKind): boolean =>
    scope.namespaces.length === 0 || kind.mapping.namespaced || resourceNameOf(kind) === 'namespaces';
  const kinds = [...builtInKinds.filter(inScope), ...Object.values(served).map(mirroredKindOf)];
  const targets = kinds
    .filter((kind) => !scope.exclude.includes(resourceNameOf(kind)))
    .flatMap((kind) => targetsOfKind(kind, scope));
  return new Map(targets.map((target) => [target.name, target]));
}

/** Returns a function that finds the target to which a stored record belongs, if there is one. */
export function targetFinder(targets: Map<string, WatchTarget>): (id: string) => WatchTarget | undefined {
  const byCollection = new Map([...targets.values()].map(({ kind }) => [kind.collections[0], kind]));
  return (id) => {
    const { collection, namespace, kind = byCollection.get(collection) } = parseRecordId(id);
    return kind && (targets.get(resourceNameOf(kind)) ?? targets.get(`${resourceNameOf(kind)}/${namespace}`));
  };
}
