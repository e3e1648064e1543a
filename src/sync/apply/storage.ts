import { isDeepStrictEqual } from 'node:util';
import { AnnalsError, hasCode } from '../../errors/index.ts';
import { collection } from '../../keys/index.ts';
import type { ChangeOptions, Entry } from '../../store/index.ts';
import { shownForm } from '../../store/internal.ts';
import { concealManifest, type StoredManifest } from '../credentials.ts';
import type { NamedObject } from '../manifests/manifest.ts';
import { looksLikeSecret } from '../manifests/validate.ts';
import { releaseName } from './attribution.ts';
import { describeObjectId, identityOf, objectIdOf, recordKey } from './identity.ts';
import { mapConcurrently } from './order.ts';
import { type Release, type SetMember, sets } from './releases.ts';
import type { ApplyRun } from './run.ts';
import { dropCopiesOfDeletedSets, SavedReleases } from './saved-releases.ts';
import { withoutValues } from './secrets.ts';
import type { Target } from './targets.ts';

/** What became of one manifest. */
interface Outcome {
  rev: number;
  /** The object is a Secret, and its values were not stored. */
  withheld?: true;
  /** The fields whose credentials were not stored. */
  lost?: string[];
}

/** The manifests of a release, as they were when it was made. */
export async function loadTargets(run: ApplyRun, { release, objects, storedAt }: Release): Promise<Target[]> {
  const { registry, set, signal } = run;
  const { items } = await registry.list(collection.manifest.object.filter(set), { signal });
  const current = new Map<string, Entry>(items.map((entry) => [entry.key, entry]));
  const saved = new SavedReleases(run);
  return mapConcurrently(objects, async (member): Promise<Target> => {
    if (member.withheld) return objectIdOf(member);
    const key = recordKey(set, member);
    try {
      let entry = current.get(key.path);
      if (!entry || entry.rev > storedAt) {
        entry = registry.internals.records.entryOf(await saved.manifest(key, release, storedAt), key.definition);
      }
      if (entry) return { ...objectIdOf(member), object: entry.value as NamedObject };
    } catch (error) {
      if (looksLikeSecret(member) && hasCode(error, 'NO_KEY', 'HISTORY_GONE')) return objectIdOf(member);
      throw error;
    }
    throw new AnnalsError('HISTORY_GONE', `${key.path} of release ${release} is no longer stored. Apply it anew.`);
  });
}

function writeOptions({ fence, signal, reason, actor, set }: ApplyRun, release: number): ChangeOptions {
  return { fence, signal, reason, actor, origin: { cause: 'apply', release: releaseName(set, release) } };
}

/** Writes the set's record, and keeps a copy of it and of its manifests. */
export async function saveRelease(run: ApplyRun, release: Release): Promise<void> {
  await run.registry.put(sets.key(run.set), release, writeOptions(run, release.release));
  await new SavedReleases(run).update();
}

/** Stores one manifest, unless it is there already. */
async function storeTarget(
  run: ApplyRun,
  target: Target,
  stored: Entry | undefined,
  options: ChangeOptions,
): Promise<Outcome> {
  const { registry, set, rule } = run;
  const { keyring } = registry.internals.codec;
  if (!target.object) return { rev: 0, withheld: true };
  const encrypt = looksLikeSecret(target) && !keyring.isEmpty;
  const { value, concealed, lost }: StoredManifest = looksLikeSecret(target)
    ? { value: encrypt ? target.object : withoutValues(target.object), concealed: undefined, lost: [] }
    : concealManifest(target.object, rule, keyring);
  const outcome: Outcome = {
    rev: stored?.rev ?? 0,
    lost,
    ...(looksLikeSecret(target) && !encrypt && { withheld: true }),
  };
  const isStored =
    stored &&
    Boolean(stored.encrypted) === encrypt &&
    isDeepStrictEqual([stored.value, shownForm(stored.value)], [value, concealed?.shown]);
  if (isStored) return outcome;
  const onCommit = (rev: number): number => (outcome.rev = rev);
  await registry.transaction(
    (tx) => tx.put(recordKey(set, target), value, { concealed, ...(encrypt && { encrypt }) }),
    { ...options, onCommit },
  );
  return outcome;
}

function warnOfLost({ onProgress }: ApplyRun, targets: readonly Target[], outcomes: readonly Outcome[]): void {
  const objects = targets.filter(({ source }, at) => source && outcomes[at]!.lost?.length).map(describeObjectId);
  if (objects.length === 0) return;
  const message =
    `With no keyring, the credentials in ${objects.join(', ')} are applied but not stored, so rollback and reconcile ` +
    'will keep their live values. `annals keygen` makes a key.';
  onProgress?.({ type: 'warning', message });
}

/** Stores a release's manifests, and then makes it current. */
export async function storeRelease(
  run: ApplyRun,
  draft: Release,
  targets: readonly Target[],
  previous: Release | undefined,
): Promise<Release> {
  const { registry, set, signal } = run;
  const options = writeOptions(run, draft.release);
  // The current release has no saved copy if release 0.1.0 made it, or if its apply died.
  await new SavedReleases(run).update();
  await dropCopiesOfDeletedSets(run);
  const { items, invalid } = await registry.list(collection.manifest.object.filter(set), { signal });
  const stored = new Map(items.map((entry) => [entry.key, entry]));
  const outcomes = await mapConcurrently(targets, (target) =>
    storeTarget(run, target, stored.get(recordKey(set, target).path), options),
  );
  warnOfLost(run, targets, outcomes);
  const objects = draft.objects.map((member, at) =>
    outcomes[at]?.withheld ? { ...member, withheld: true as const } : member,
  );
  const identities = (members: SetMember[]): Set<string> => new Set(members.map(identityOf));
  const storedAt = outcomes.reduce((latest, { rev }) => Math.max(latest, rev), 0);
  const repeats =
    previous && storedAt <= previous.storedAt && isDeepStrictEqual(identities(objects), identities(previous.objects));
  const release = { ...draft, objects, storedAt, since: repeats ? previous.since : draft.release };
  await saveRelease(run, release);

  const wanted = new Set(targets.map((target) => recordKey(set, target).path));
  const unwanted = [...items, ...invalid].filter(({ key }) => !wanted.has(key));
  await mapConcurrently(unwanted, ({ key }) => registry.delete(key, { ...options, force: true }));
  return release;
}
