import { AnnalsError } from '../../errors/index.ts';
import { type ClientSet, formatSelector, type RestMapping, UnknownResourceError } from '../../k8s/index.ts';
import { encodeSegment } from '../../keys/index.ts';
import { credentialRule } from '../../kinds/index.ts';
import { parseLabelSelector } from '../../store/query/labels.ts';
import { builtInKind, builtInKinds, kindOf, type MirroredKind, nameOf, provenanceOf } from './model/kinds.ts';
import type { ResolvedScope, SavedScope } from './notes.ts';
import type { MirrorContentOptions } from './types.ts';

const NAMESPACE = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;

/** One kind, in one namespace or in all: what one watch covers. */
export interface Source {
  /** Such as `pods` or `deployments.apps/shop`. */
  name: string;
  kind: MirroredKind;
  namespace: string | undefined;
}

function tidy(names: readonly string[] = []): string[] {
  return [...new Set(names)].sort();
}

function excluded(typed: string): string {
  const kind = builtInKind(typed);
  if (kind) return nameOf(kind);
  const known = builtInKinds.map(({ mapping }) => mapping.resource).join(', ');
  throw new AnnalsError('INVALID', `Cannot exclude ${JSON.stringify(typed)}. The built-in kinds are: ${known}.`);
}

/** Checks the options that decide what is stored, and puts them in their plain form. */
export function scopeOf(options: MirrorContentOptions): ResolvedScope {
  const { secrets = 'withhold', clusterName = 'default' } = options;
  const [namespaces, resources] = [tidy(options.namespaces), tidy(options.resources)];
  const labels = formatSelector(options.labels);
  parseLabelSelector(labels);
  if (clusterName === '') throw new AnnalsError('INVALID', "The cluster's name is empty. Give one, or leave it out.");
  if (resources.includes('')) throw new AnnalsError('INVALID', 'A resource is empty. Name a kind, such as leases.');
  for (const segment of [clusterName, ...resources]) encodeSegment(segment);
  const malformed = namespaces.find((namespace) => !NAMESPACE.test(namespace));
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

/** The scope's names with those that the last mirror had added, so that one run without the flag leaks nothing. */
export function credentialNames(scope: ResolvedScope, saved: SavedScope | undefined): ResolvedScope['credentials'] {
  const { add, exempt } = scope.credentials;
  const kept = saved?.credentials?.add.filter((name) => !exempt.includes(name)) ?? [];
  return { add: tidy([...kept, ...add]), exempt };
}

/** How the cluster serves a kind that a user named, or undefined if it does not. */
export async function discover(
  clients: ClientSet,
  typed: string,
  signal?: AbortSignal,
): Promise<RestMapping | undefined> {
  const mapping = await clients
    .restMapper()
    .resolve(typed, { signal })
    .catch((error: unknown) => {
      if (error instanceof UnknownResourceError) return undefined;
      throw error;
    });
  if (!mapping) return undefined;
  if (mapping.verbs && !mapping.verbs.includes('watch')) {
    throw new AnnalsError('INVALID', `The cluster cannot watch ${nameOf({ mapping })}, so it cannot be mirrored.`);
  }
  const { group, version, kind, resource, namespaced } = mapping;
  return { group, version, kind, resource, namespaced };
}

/** How each of the scope's further kinds is served now, or else was. One that never was is left out. */
export async function discoverAll(
  clients: ClientSet,
  { resources, exclude }: ResolvedScope,
  earlier: Record<string, RestMapping> = {},
  signal?: AbortSignal,
): Promise<Record<string, RestMapping>> {
  const found = resources.map(async (typed) => {
    const mapping = builtInKind(typed)?.mapping ?? (await discover(clients, typed, signal));
    if (mapping && exclude.includes(nameOf({ mapping }))) {
      throw new AnnalsError('INVALID', `${typed} is both a resource and excluded. Drop one of the two.`);
    }
    return mapping ? [[typed, mapping] as const] : Object.entries(earlier).filter(([name]) => name === typed);
  });
  return Object.fromEntries((await Promise.all(found)).flat());
}

/** The sources that cover one kind. */
export function sourcesOfKind(kind: MirroredKind, { namespaces }: ResolvedScope): Source[] {
  const name = nameOf(kind);
  const divided = namespaces.length > 0 && (kind.mapping.namespaced || name === 'namespaces');
  if (!divided) return [{ name, kind, namespace: undefined }];
  return namespaces.map((namespace) => ({ name: `${name}/${namespace}`, kind, namespace }));
}

/** All of a scope's sources, by name. */
export function sourcesOf(scope: ResolvedScope, served: Record<string, RestMapping>): Map<string, Source> {
  const inScope = (kind: MirroredKind): boolean =>
    scope.namespaces.length === 0 || kind.mapping.namespaced || nameOf(kind) === 'namespaces';
  const kinds = [...builtInKinds.filter(inScope), ...Object.values(served).map(kindOf)];
  const sources = kinds
    .filter((kind) => !scope.exclude.includes(nameOf(kind)))
    .flatMap((kind) => sourcesOfKind(kind, scope));
  return new Map(sources.map((source) => [source.name, source]));
}

/** Finds the source that a stored record belongs to, if any does. */
export function sourceFinder(sources: Map<string, Source>): (id: string) => Source | undefined {
  const byCollection = new Map([...sources.values()].map(({ kind }) => [kind.collections[0], kind]));
  return (id) => {
    const { collection, namespace, kind = byCollection.get(collection) } = provenanceOf(id);
    return kind && (sources.get(nameOf(kind)) ?? sources.get(`${nameOf(kind)}/${namespace}`));
  };
}
