import * as z from 'zod';
import { AnnalsError } from '../../errors/index.ts';
import { collection } from '../../keys/index.ts';
import type { ReadOptions, Registry } from '../../store/index.ts';

// A set is one record that lists its members, and a record for each member's manifest. The manifests are written
// first and always read as of the revision that the set's record names, so a set that was only half stored is never
// seen.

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
  /** `applying` stays if the process died. */
  status: z.enum(['applying', 'applied', 'failed']),
  /** The first of the unbroken run of releases with these same manifests. */
  since: z.int(),
  rollbackTo: z.int().optional(),
  /** The revision as of which the manifests' records are this release's. */
  storedAt: z.int(),
  /** Where objects that name no namespace went. */
  namespace: z.string(),
  /** The set's own changes to the rule that finds credentials. */
  credentials: z.object({ add: z.array(z.string()), exempt: z.array(z.string()) }).optional(),
  objects: z.array(memberSchema),
  /** Objects that have left the set, and that a later prune may delete. */
  leftovers: z.array(memberSchema),
});

/** An object of a set. */
export type Member = z.output<typeof memberSchema>;
/** The value of `manifest/set/NAME`. */
export type Release = z.output<typeof releaseSchema>;

/** The record of each set. */
export const sets = collection.manifest.set.withSchema(releaseSchema);

/** The set's current release, or that of an earlier point. */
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

/** No set has this name. */
export function noSuchSet(set: string): AnnalsError {
  return new AnnalsError('NOT_FOUND', `There is no set named ${set}. \`annals list manifest/set\` shows the sets.`);
}
