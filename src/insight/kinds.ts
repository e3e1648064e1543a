import type { KindInfo, KindStatus } from '../events/index.ts';
import { mirrorSource } from '../keys/mirror-source.ts';
import { pathOfKind, STANDARD_KINDS } from '../kinds/index.ts';
import { fullNameOf } from '../query/index.ts';
import type { CallOptions, Registry } from '../store/index.ts';

/** The notes in which the mirror keeps the names of the cluster's kinds. */
export const kindNotes = {
  /** This name followed by a kind's full name holds a {@link KindInfo}. */
  kind: 'mirroring/kind/',
  /** The cluster's API groups, in its order of preference. */
  groups: 'mirroring/groups',
} as const;

/** Release 0.1.0 kept only the names of the kinds that it was asked for, in its settings. */
interface NamedKinds {
  served?: Record<string, Omit<KindInfo, 'path'>>;
}

/** Every kind that a mirror has met, even one that the cluster no longer serves. Preferred groups come first. */
export async function metKinds({ notes }: Registry, options: CallOptions = {}): Promise<KindInfo[]> {
  const [stored, groups = [], settings] = await Promise.all([
    notes.list<KindInfo>(kindNotes.kind, options),
    notes.get<string[]>(kindNotes.groups, options),
    notes.get<NamedKinds>(mirrorSource.settingsNote, options),
  ]);
  const named = Object.values(settings?.served ?? {})
    .filter((kind) => !stored.has(kindNotes.kind + fullNameOf(kind)))
    .map((kind) => ({ ...kind, path: pathOfKind(kind) }));
  const rank = ({ group }: KindInfo): number => (groups.includes(group) ? groups.indexOf(group) : groups.length);
  return [...stored.values(), ...named].sort((a, b) => Number(a.gone ?? 0) - Number(b.gone ?? 0) || rank(a) - rank(b));
}

/** The kinds that the registry's mirror has met, and for each whether it is recorded. Preferred groups come first. */
export async function listKinds(registry: Registry, options: CallOptions = {}): Promise<KindStatus[]> {
  const [met, coverage = []] = await Promise.all([
    metKinds(registry, options),
    registry.internals.coverage(mirrorSource, options),
  ]);
  const unnamed = STANDARD_KINDS.filter(
    ({ path }) => !met.some((kind) => kind.path === path) && coverage.some((entry) => entry.path === path),
  );
  return [...unnamed, ...met].map((kind) => {
    const name = fullNameOf(kind);
    const entries = coverage.filter((entry) => (entry.kind ? entry.kind === name : entry.path === kind.path));
    if (entries.some(({ periods }) => periods.some(({ to }) => !to))) return { name, ...kind };
    return {
      name,
      ...kind,
      unrecorded: entries.find(({ reason }) => reason)?.reason ?? 'the mirror does not record it',
    };
  });
}
