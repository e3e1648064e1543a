import { isDeepStrictEqual } from 'node:util';
import { AnnalsError, hasCode } from '../../errors/index.ts';
import { collection } from '../../keys/index.ts';
import { shownForm } from '../../store/codec/concealed.ts';
import type { ChangeOptions, Entry } from '../../store/index.ts';
import { entryFrom } from '../../store/read/current.ts';
import { concealManifest } from '../credentials.ts';
import type { NamedObject } from '../manifests/manifest.ts';
import { isSecret } from '../manifests/validate.ts';
import { releaseName } from './attribution.ts';
import { describe, identityOf, idOf, recordKey } from './identity.ts';
import { dropCopiesOfDeletedSets, KeptReleases } from './kept.ts';
import { mapConcurrently } from './order.ts';
import { type Member, type Release, sets } from './releases.ts';
import type { Run } from './run.ts';
import { withoutValues } from './secrets.ts';
import type { Target } from './targets.ts';

/** What became of one manifest. */
interface Outcome {
  rev: number;
  /** It is a Secret, and its values were not stored. */
  withheld?: true;
  /** The fields whose credentials were not stored. */
  lost?: string[];
}

/** The manifests of a release, as they were when it was made. */
export async function loadTargets(run: Run, { release, objects, storedAt }: Release): Promise<Target[]> {
  const { registry, set, signal } = run;
  const { items } = await registry.list(collection.manifest.object.filter(set), { signal });
  const current = new Map<string, Entry>(items.map((entry) => [entry.key, entry]));
  const kept = new KeptReleases(run);
  return mapConcurrently(objects, async (member): Promise<Target> => {
    if (member.withheld) return idOf(member);
    const key = recordKey(set, member);
    try {
      let entry = current.get(key.path);
      if (!entry || entry.rev > storedAt) {
        entry = entryFrom(registry.engine.context, await kept.manifest(key, release, storedAt), key.definition);
      }
      if (entry) return { ...idOf(member), object: entry.value as NamedObject };
    } catch (error) {
      if (isSecret(member) && hasCode(error, 'NO_KEY', 'HISTORY_GONE')) return idOf(member);
      throw error;
    }
    throw new AnnalsError('HISTORY_GONE', `${key.path} of release ${release} is no longer stored. Apply it anew.`);
  });
}

function attribution({ fence, signal, reason, actor, set }: Run, release: number): ChangeOptions {
  return { fence, signal, reason, actor, origin: { cause: 'apply', release: releaseName(set, release) } };
}

/** Writes the set's record, and keeps a copy of it and of its manifests. */
export async function saveRelease(run: Run, release: Release): Promise<void> {
  await run.registry.put(sets.key(run.set), release, attribution(run, release.release));
  await new KeptReleases(run).update();
}

/** Stores one manifest, unless it is there already. */
async function storeTarget(
  run: Run,
  target: Target,
  stored: Entry | undefined,
  options: ChangeOptions,
): Promise<Outcome> {
  const { registry, set, rule } = run;
  const { keyring } = registry.engine.context.codec;
  if (!target.object) return { rev: 0, withheld: true };
  const encrypt = isSecret(target) && !keyring.isEmpty;
  const {
    value,
    concealed,
    withheld: lost,
  } = isSecret(target)
    ? { value: encrypt ? target.object : withoutValues(target.object), concealed: undefined, withheld: [] }
    : concealManifest(target.object, rule, keyring);
  const outcome: Outcome = { rev: stored?.rev ?? 0, lost, ...(isSecret(target) && !encrypt && { withheld: true }) };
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

function warnOfLost({ onProgress }: Run, targets: readonly Target[], outcomes: readonly Outcome[]): void {
  const objects = targets.filter(({ source }, at) => source && outcomes[at]!.lost?.length).map(describe);
  if (objects.length === 0) return;
  const message =
    `With no keyring, the credentials in ${objects.join(', ')} are applied but not stored, so rollback and reconcile ` +
    'will keep their live values. `annals keygen` makes a key.';
  onProgress?.({ type: 'warning', message });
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
  // Release 0.1.0 kept no copies, and neither did an apply that died.
  await new KeptReleases(run).update();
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
