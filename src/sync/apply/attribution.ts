import type { ManagedFieldsEntry, ObjectMeta } from '../../k8s/index.ts';
import { LAST_APPLIED } from '../../kinds/index.ts';
import type { Registry } from '../../store/index.ts';
import { isFields } from '../../text/index.ts';

// A set writes under a field manager of its own, and stamps each object that it changes: an annotation gives the
// release's number. The stamp is sent in the same request as the change. An unchanged object keeps its old stamp.

const MANAGER_PREFIX = 'annals/';

/** The field manager of `restore`. */
export const RESTORE_MANAGER = 'annals-restore';

/** The start of a stamp's annotation name. The set's name follows, so two sets never write the same annotation. */
export const STAMP_PREFIX = 'release.annals/';

type Described = { metadata: Pick<ObjectMeta, 'uid' | 'annotations' | 'managedFields'> };

/** An object's annotations, without the stamps and kubectl's copy of the manifest. */
export function ownAnnotations({ annotations }: ObjectMeta): [name: string, value: string][] {
  return Object.entries(annotations ?? {}).filter(([name]) => name !== LAST_APPLIED && !name.startsWith(STAMP_PREFIX));
}

export function managerOfSet(set: string): string {
  return MANAGER_PREFIX + set;
}

/** The set that a field manager stands for, if any. */
export function setOfManager(manager = ''): string | undefined {
  return manager.startsWith(MANAGER_PREFIX) ? manager.slice(MANAGER_PREFIX.length) : undefined;
}

export function releaseName(set: string, release: number | string): string {
  return `${set}#${release}`;
}

/** The set's entry in `managedFields`, which lists the fields that the set has applied and still owns. */
export function ownedFieldsOf(set: string, { metadata }: Described): ManagedFieldsEntry | undefined {
  return metadata.managedFields?.find(
    ({ manager, operation }) => manager === managerOfSet(set) && operation === 'Apply',
  );
}

/** The set's stamp, if the set's field manager owns it. Anyone can copy an annotation, but not its ownership. */
export function releaseStampOf(set: string, object: Described): string | undefined {
  const metadata = ownedFieldsOf(set, object)?.fieldsV1?.['f:metadata'];
  const annotations = isFields(metadata) ? metadata['f:annotations'] : undefined;
  const owned = isFields(annotations) && `f:${STAMP_PREFIX}${set}` in annotations;
  return owned ? object.metadata.annotations?.[STAMP_PREFIX + set] : undefined;
}

/** The sets that have stamped an object. */
export function stampingSets({ metadata }: Described): string[] {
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
    const stamp = releaseStampOf(set, object);
    if (stamp && stamp !== previous?.metadata.annotations?.[STAMP_PREFIX + set]) return releaseName(set, stamp);
  }
  return undefined;
}

/** The note in which a set lists the objects that it is about to delete. It maps their UIDs to release numbers. */
export function prunedNote(set: string): string {
  return `apply/pruned/${set}`;
}

/** The release that deleted this object, if any did. One note is read for each stamp on the object. */
export async function prunedBy(registry: Registry, object: Described): Promise<string | undefined> {
  for (const set of stampingSets(object)) {
    const releases = await registry.notes.get<Record<string, number>>(prunedNote(set));
    const release = releases?.[object.metadata.uid ?? ''];
    if (release !== undefined) return releaseName(set, release);
  }
  return undefined;
}
