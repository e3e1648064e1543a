import { hasCode } from '../../errors/index.ts';
import { collection, type Key } from '../../keys/index.ts';
import { HistoryGoneError } from '../../store/index.ts';
import { type SavedRef, setTime, type StoredRecord } from '../../store/internal.ts';
import { concealManifest } from '../credentials.ts';
import type { NamedObject } from '../manifests/manifest.ts';
import { looksLikeSecret } from '../manifests/validate.ts';
import { journalledStates, type ReleaseState, savedStates } from './history.ts';
import { recordKey } from './identity.ts';
import { mapConcurrently } from './order.ts';
import { type Release, sets } from './releases.ts';
import type { ApplyRun } from './run.ts';

/** How many of a set's releases outlive retention. */
const SAVED_RELEASES = 10;

/**
 * Saves copies of a set's latest releases, so that they outlive retention. For each release, it copies the manifests
 * and then the first and last state of the set's record. So if a release has a saved state, each of its manifests is
 * the latest saved version of that manifest's record that is not later than the release.
 */
export class SavedReleases {
  readonly #run: ApplyRun;
  #found: Promise<{ states: ReleaseState[]; manifests: Map<string, SavedRef[]> }> | undefined;

  constructor(run: ApplyRun) {
    this.#run = run;
  }

  /** Reads a manifest as it was in a release: from its saved copy, or else from history. */
  async manifest(key: Key, release: number, storedAt: number): Promise<StoredRecord | undefined> {
    const { states, manifests } = await this.#find();
    const ref = states.some(({ value }) => value.release === release) && latestOf(manifests.get(key.path), storedAt);
    return (ref && (await this.#run.registry.internals.saved.read(ref, this.#run))) || this.#asOf(key, storedAt);
  }

  /** Saves what is missing of the latest releases, and drops every other copy. */
  async update(): Promise<void> {
    const { registry, set } = this.#run;
    const { saved } = registry.internals;
    const { states, manifests } = await this.#find();
    const wanted = firstAndLast([...states, ...(await this.#unsaved(states))]);
    for (const state of wanted.filter((one) => !states.includes(one)).reverse()) {
      if (!states.some(({ value }) => value.release === state.value.release)) {
        if (!(await this.#saveManifests(state.value, manifests))) continue;
      }
      const stored = await this.#asOf(sets.key(set), state.rev).catch(unlessArchiveIsAway);
      if (stored) await saved.save(stored, this.#run);
      states.push(state);
    }
    const needed = new Set(
      wanted.flatMap(({ value }) =>
        keysOf(set, value).map(({ path }) => latestOf(manifests.get(path), value.storedAt)),
      ),
    );
    const old = await saved.list(sets.key(set).path, this.#run);
    // States are dropped first, so that no saved state is ever left without its manifests.
    await this.#drop(old.filter(({ rev }) => !wanted.some((state) => state.rev === rev)));
    await this.#drop([...manifests.values()].flat().filter((ref) => !needed.has(ref)));
  }

  /** The states that should be saved and are not, newest first. History is read only if a release is missing. */
  async #unsaved(states: readonly ReleaseState[]): Promise<ReleaseState[]> {
    const { registry, set, signal } = this.#run;
    const current = await registry.get(sets.key(set), { signal });
    if (!current) return [];
    const found: ReleaseState[] = [current];
    const oldest = Math.max(1, current.value.release - SAVED_RELEASES + 1);
    const known = new Set([current, ...states].map(({ value }) => value.release));
    if ([...known].filter((release) => release >= oldest).length <= current.value.release - oldest) {
      try {
        for await (const state of journalledStates(registry, set, signal)) {
          if (state.value.release < oldest) break;
          if (state.rev < current.rev) found.push(state);
        }
      } catch (error) {
        // A damaged journal or an unreachable archive must not stand in the way of a release.
        if (!hasCode(error, 'CORRUPT', 'HISTORY_GONE', 'ARCHIVE_UNAVAILABLE')) throw error;
      }
    }
    return found.filter(({ rev }) => !states.some((state) => state.rev === rev));
  }

  /** Returns false if one of the release's manifests is gone, or cannot be reached. */
  async #saveManifests(release: Release, manifests: Map<string, SavedRef[]>): Promise<boolean> {
    const outcomes = await mapConcurrently(keysOf(this.#run.set, release), async (key) => {
      const stored = await this.#asOf(key, release.storedAt).catch(unlessArchiveIsAway);
      if (!stored) return false;
      const refs = manifests.get(key.path) ?? [];
      if (refs.some(({ rev, isWhole }) => rev === stored.rev && isWhole)) return true;
      await this.#run.registry.internals.saved.save(this.#concealed(key, stored), this.#run);
      const others = refs.filter(({ rev }) => rev !== stored.rev);
      manifests.set(
        key.path,
        [...others, { path: key.path, rev: stored.rev, isWhole: true }].sort((a, b) => a.rev - b.rev),
      );
      return true;
    });
    return !outcomes.includes(false);
  }

  /** Release 0.1.0 stored credentials in the clear. They are concealed in the copy, which outlives retention. */
  #concealed({ path, definition }: Key, stored: StoredRecord): StoredRecord {
    const { codec } = this.#run.registry.internals;
    const decoded = codec.decode(stored, definition);
    if (decoded.invalid || decoded.concealed || looksLikeSecret(decoded.value as NamedObject)) return stored;
    const { value, concealed } = concealManifest(decoded.value as NamedObject, this.#run.rule, codec.keyring);
    if (!concealed) return stored;
    const { time = new Date(0).toISOString(), ...meta } = decoded.meta;
    const { envelope } = codec.encode(path, value, { actor: '', ...meta }, false, undefined, concealed);
    setTime(envelope, time);
    return { ...stored, bytes: envelope, body: undefined };
  }

  /** A record as it was at `rev`. If `rev` is past retention, a record that was unchanged until then is still found. */
  async #asOf(key: Key, rev: number): Promise<StoredRecord | undefined> {
    const { records } = this.#run.registry.internals;
    const read = (at?: number): Promise<StoredRecord | undefined> =>
      records.stored(key, { rev: at, signal: this.#run.signal });
    const current = await read();
    if (current && current.rev <= rev) return current;
    try {
      return await read(rev);
    } catch (error) {
      if (!(error instanceof HistoryGoneError)) throw error;
      const oldest = await read(error.oldest);
      return oldest && oldest.rev <= rev ? oldest : undefined;
    }
  }

  async #drop(refs: readonly SavedRef[]): Promise<void> {
    await mapConcurrently(refs, (ref) => this.#run.registry.internals.saved.drop(ref, this.#run));
  }

  #find(): Promise<{ states: ReleaseState[]; manifests: Map<string, SavedRef[]> }> {
    const { registry, set, signal } = this.#run;
    return (this.#found ??= (async () => {
      const manifests = new Map<string, SavedRef[]>();
      for (const ref of await registry.internals.saved.list(collection.manifest.object.filter(set).path, { signal })) {
        manifests.set(ref.path, [...(manifests.get(ref.path) ?? []), ref]);
      }
      return { states: await savedStates(registry, set, signal), manifests };
    })());
  }
}

/** Deleting a set's record leaves its saved copies behind, so the next apply of any set removes them. */
export async function dropCopiesOfDeletedSets(run: ApplyRun): Promise<void> {
  const { registry, signal } = run;
  const refs = await registry.internals.saved.list('manifest/set', { signal });
  for (const path of new Set(refs.map((ref) => ref.path))) {
    if (await registry.internals.records.stored(sets.parse(path), { signal })) continue;
    await new SavedReleases({ ...run, set: sets.parse(path).name }).update();
  }
}

/** An apply does not depend on the archive. A later apply saves the copy that this one could not read. */
function unlessArchiveIsAway(error: unknown): undefined {
  if (!hasCode(error, 'ARCHIVE_UNAVAILABLE')) throw error;
  return undefined;
}

function keysOf(set: string, { objects }: Release): Key[] {
  return objects.filter(({ withheld }) => !withheld).map((member) => recordKey(set, member));
}

function latestOf(refs: readonly SavedRef[] = [], through: number): SavedRef | undefined {
  return refs.findLast(({ rev, isWhole }) => isWhole && rev <= through);
}

/** The first and the last state of each of the latest releases, newest first. */
function firstAndLast(states: readonly ReleaseState[]): ReleaseState[] {
  const sorted = states.toSorted((a, b) => b.rev - a.rev);
  const releaseAt = (index: number): number | undefined => sorted[index]?.value.release;
  return sorted.filter(
    ({ value: { release } }, index) =>
      release > releaseAt(0)! - SAVED_RELEASES &&
      (releaseAt(index - 1) !== release || releaseAt(index + 1) !== release),
  );
}
