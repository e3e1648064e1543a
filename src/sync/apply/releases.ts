import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { AnnalsError, hasCode } from '../../errors/index.ts';
import { collection, type Key } from '../../keys/index.ts';
import {
  type ChangeOptions,
  type Entry,
  HistoryGoneError,
  type ReadOptions,
  type Registry,
} from '../../store/index.ts';
import type { NamedObject } from '../manifests/manifest.ts';
import { isSecret } from '../manifests/validate.ts';
import { releaseName } from './attribution.ts';
import { identityOf, idOf, recordKey } from './identity.ts';
import { mapConcurrently } from './order.ts';
import type { Run } from './run.ts';
import { withoutValues } from './secrets.ts';
import type { Target } from './targets.ts';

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

/** A record as it was at `rev`. One that has not changed between then and the start of history is still known. */
async function readAsOf({ registry, signal }: Run, key: Key, rev: number): Promise<Entry | undefined> {
  try {
    return await registry.get(key, { rev, signal });
  } catch (error) {
    if (!(error instanceof HistoryGoneError)) throw error;
    const oldest = await registry.get(key, { rev: error.oldest, signal });
    return oldest && oldest.rev <= rev ? oldest : undefined;
  }
}

/** The manifests of a release, as they were when it was made. */
export async function loadTargets(run: Run, { release, objects, storedAt }: Release): Promise<Target[]> {
  const { registry, set, signal } = run;
  const { items } = await registry.list(collection.manifest.object.filter(set), { signal });
  const current = new Map(items.map((entry) => [entry.key, entry]));
  return mapConcurrently(objects, async (member): Promise<Target> => {
    if (member.withheld) return idOf(member);
    const key = recordKey(set, member);
    try {
      const latest = current.get(key.path);
      const entry = latest && latest.rev <= storedAt ? latest : await readAsOf(run, key, storedAt);
      if (entry) return { ...idOf(member), object: entry.value as NamedObject };
    } catch (error) {
      if (isSecret(member) && hasCode(error, 'NO_KEY', 'HISTORY_GONE')) return idOf(member);
      throw error;
    }
    throw new AnnalsError('HISTORY_GONE', `${key.path} of release ${release} is no longer stored. Apply it anew.`);
  });
}

function attribution({ set, fence, signal, reason, actor }: Run, release: number): ChangeOptions {
  return { fence, signal, reason, actor, origin: { cause: 'apply', release: releaseName(set, release) } };
}

/** Writes the set's record. */
export async function saveRelease(run: Run, release: Release): Promise<void> {
  await run.registry.put(sets.key(run.set), release, attribution(run, release.release));
}

/** Stores one manifest, unless it is there already. */
async function storeTarget(
  run: Run,
  target: Target,
  stored: Entry | undefined,
  options: ChangeOptions,
): Promise<{ rev: number; withheld: boolean }> {
  const put = async (value: unknown, encrypt: boolean): Promise<number> =>
    stored && Boolean(stored.encrypted) === encrypt && isDeepStrictEqual(stored.value, value)
      ? stored.rev
      : (await run.registry.put(recordKey(run.set, target), value, { ...options, ...(encrypt && { encrypt }) })).rev;
  if (!target.object) return { rev: 0, withheld: true };
  try {
    return { rev: await put(target.object, isSecret(target)), withheld: false };
  } catch (error) {
    if (!hasCode(error, 'NO_KEY')) throw error;
    return { rev: await put(withoutValues(target.object), false), withheld: true };
  }
}

/** Stores a release's manifests, and then makes it current. */
export async function storeRelease(
  run: Run,
  draft: Release,
  targets: readonly Target[],
  previous: Release | undefined,
): Promise<Release> {
  const { registry, set, signal } = run;
  const options = attribution(run, draft.release);
  const { items, invalid } = await registry.list(collection.manifest.object.filter(set), { signal });
  const stored = new Map(items.map((entry) => [entry.key, entry]));
  const outcomes = await mapConcurrently(targets, (target) =>
    storeTarget(run, target, stored.get(recordKey(set, target).path), options),
  );
  const objects = draft.objects.map((member, at) =>
    outcomes[at]?.withheld ? { ...member, withheld: true as const } : member,
  );
  const roll = (members: Member[]): Set<string> => new Set(members.map(identityOf));
  const storedAt = outcomes.reduce((latest, { rev }) => Math.max(latest, rev), 0);
  const repeats = previous && storedAt <= previous.storedAt && isDeepStrictEqual(roll(objects), roll(previous.objects));
  const release = { ...draft, objects, storedAt, since: repeats ? previous.since : draft.release };
  await saveRelease(run, release);

  const wanted = new Set(targets.map((target) => recordKey(set, target).path));
  const unwanted = [...items, ...invalid].filter(({ key }) => !wanted.has(key));
  await mapConcurrently(unwanted, ({ key }) => registry.delete(key, { ...options, force: true }));
  return release;
}
