import * as z from 'zod';
import { AnnalsError } from '../../errors/index.ts';
import { collection } from '../../keys/index.ts';
import type { ReadOptions, Registry } from '../../store/index.ts';

// A set is one record that lists its members, plus one record for each member's manifest. The manifests are written
// first, and are always read as of the revision that the set's record names. So a half-stored set is never seen.

const memberSchema = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  namespace: z.string().optional(),
  name: z.string(),
  uid: z.string().optional(),
  /** The object was there before the set first applied it. */
  adopted: z.literal(true).optional(),
  /** A Secret whose values are not stored. */
  withheld: z.literal(true).optional(),
});

const releaseSchema = z.object({
  release: z.int(),
  /** The status stays `applying` if the process died during the release. */
  status: z.enum(['applying', 'applied', 'failed']),
  /** The number of the release since which the manifests have not changed. */
  since: z.int(),
  rollbackTo: z.int().optional(),
  /** The name under which the cluster knew whoever applied it. */
  user: z.string().optional(),
  /** The revision at which to read this release's manifests. */
  storedAt: z.int(),
  /** The namespace for objects that name none. */
  namespace: z.string(),
  /** The set's own changes to the rule that finds credentials. */
  credentials: z.object({ add: z.array(z.string()), exempt: z.array(z.string()) }).optional(),
  objects: z.array(memberSchema),
  /** Objects that have left the set, and that a later prune may delete. */
  leftovers: z.array(memberSchema),
});

/** An object of a set. */
export type SetMember = z.output<typeof memberSchema>;
/** The value of `manifest/set/NAME`. */
export type Release = z.output<typeof releaseSchema>;

/** The record of each set. */
export const sets = collection.manifest.set.withSchema(releaseSchema);

/** The set's current release, or its release at an earlier point. */
export async function readRelease(registry: Registry, set: string, at: ReadOptions): Promise<Release | undefined> {
  return (await registry.get(sets.key(set), at))?.value;
}

/** The current release of every set, by the set's name. */
export async function readSets(registry: Registry, signal?: AbortSignal): Promise<Map<string, Release>> {
  const { items, invalid } = await registry.list(sets, { signal });
  if (invalid[0]) {
    const { key, error } = invalid[0];
    throw new AnnalsError('CORRUPT', `${key} is not a set's record: ${error} Restore it or delete it.`);
  }
  return new Map(items.map((entry) => [sets.parse(entry.key).name, entry.value]));
}

export function noSuchSet(set: string): AnnalsError {
  return new AnnalsError('NOT_FOUND', `There is no set named ${set}. \`annals list manifest/set\` shows the sets.`);
}
