import type { ManagedFieldsEntry, ObjectMeta } from '../../k8s/index.ts';
import { isRecord } from '../../k8s/objects.ts';
import type { Registry } from '../../store/index.ts';

// A set writes under a field manager of its own, and stamps each object that it changes with the release's number.
// The stamp travels in the same request as the change, and an object that needs no change keeps its old one.

const MANAGER_PREFIX = 'annals/';

/** The start of every stamp's annotation. The set's name follows, so that two sets never contest one. */
export const STAMP_PREFIX = 'release.annals/';

type Described = { metadata: Pick<ObjectMeta, 'uid' | 'annotations' | 'managedFields'> };

/** The field manager under which a set is applied. */
export function managerOf(set: string): string {
  return MANAGER_PREFIX + set;
}

/** The set that a field manager stands for, if any. */
export function setOfManager(manager = ''): string | undefined {
  return manager.startsWith(MANAGER_PREFIX) ? manager.slice(MANAGER_PREFIX.length) : undefined;
}

/** `SET#NUMBER`. */
export function releaseName(set: string, release: number | string): string {
  return `${set}#${release}`;
}

/** The fields that a set has applied to an object, and not lost since. */
export function claimOf(set: string, { metadata }: Described): ManagedFieldsEntry | undefined {
  return metadata.managedFields?.find(({ manager, operation }) => manager === managerOf(set) && operation === 'Apply');
}

/** The set's stamp, if the set itself wrote it. People and controllers copy annotations; they cannot copy a claim. */
export function stampOf(set: string, object: Described): string | undefined {
  const metadata = claimOf(set, object)?.fieldsV1?.['f:metadata'];
  const annotations = isRecord(metadata) ? metadata['f:annotations'] : undefined;
  const claimed = isRecord(annotations) && `f:${STAMP_PREFIX}${set}` in annotations;
  return claimed ? object.metadata.annotations?.[STAMP_PREFIX + set] : undefined;
}

function stampingSets({ metadata }: Described): string[] {
  return Object.keys(metadata.annotations ?? {})
    .filter((name) => name.startsWith(STAMP_PREFIX))
    .map((name) => name.slice(STAMP_PREFIX.length));
}

/**
 * The release, as `SET#NUMBER`, that turned `previous` into `object`, or that created it. Only `object` needs its
 * `managedFields`, and only the annotations of `previous` are read.
 */
export function releaseOf(object: Described, previous: Described | undefined): string | undefined {
  for (const set of stampingSets(object)) {
    const stamp = stampOf(set, object);
    if (stamp && stamp !== previous?.metadata.annotations?.[STAMP_PREFIX + set]) return releaseName(set, stamp);
  }
  return undefined;
}

/** The note in which a set announces its deletions before it makes them: releases by UID. */
export function prunedNote(set: string): string {
  return `apply/pruned/${set}`;
}

/** Whether a set may have pruned this object. If not, {@link prunedBy} need not be asked. */
export function isStamped(object: Described): boolean {
  return stampingSets(object).length > 0;
}

/** The release that deleted this object, if one did. It reads one note for a stamped object, and none for any other. */
export async function prunedBy(registry: Registry, object: Described): Promise<string | undefined> {
  for (const set of stampingSets(object)) {
    const releases = await registry.notes.get<Record<string, number>>(prunedNote(set));
    const release = releases?.[object.metadata.uid ?? ''];
    if (release !== undefined) return releaseName(set, release);
  }
  return undefined;
}
