import { AnnalsError } from '../../errors/index.ts';
import { formatSelector } from '../../k8s/index.ts';
import { NAMESPACE_NAME } from '../../k8s/objects.ts';
import { encodeSegment } from '../../keys/index.ts';
import { credentialRule } from '../../kinds/index.ts';
import { compileLabelSelector } from '../../query/index.ts';
import { builtInKind, resourceNameOf } from './model/kinds.ts';
import type { ResolvedScope, SavedScope } from './notes.ts';
import type { MirrorContentOptions } from './types.ts';

function tidy(names: readonly string[] = []): string[] {
  return [...new Set(names)].sort();
}

function excluded(name: string): string {
  if (name === '') throw new AnnalsError('INVALID', 'A name to exclude is empty. Name a kind or an API group.');
  const kind = builtInKind(name);
  return kind ? resourceNameOf(kind) : name.toLowerCase();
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
