import type { Entry, Registry } from '../../store/index.ts';
import { entryOf } from '../../store/internal.ts';
import { objectIdOf } from './identity.ts';
import { type Release, sets } from './releases.ts';
import { checkSetName } from './run.ts';
import type { ObjectId } from './types.ts';

/** One release of a set. `rev`, `time`, `actor` and `reason` are those of the write that made it current. */
export interface ReleaseSummary extends Pick<Entry, 'rev' | 'time' | 'actor' | 'reason'> {
  release: number;
  /** The status stays `applying` if the process died during the release. */
  status: 'applying' | 'applied' | 'failed';
  /** For a rollback, the release that it returned to. */
  rollbackTo?: number;
  /** The name under which the cluster knew whoever applied it. */
  user?: string;
  objects: ObjectId[];
}

/** One version of a set's record. */
export type ReleaseState = Pick<Entry<Release>, 'value' | 'rev' | 'time' | 'actor' | 'reason'>;

/** Every state of the set's record that history still holds, newest first. */
export async function* journalledStates(
  registry: Registry,
  set: string,
  signal?: AbortSignal,
): AsyncGenerator<ReleaseState> {
  for await (const event of registry.history(sets.key(set), { reverse: true, signal })) {
    // Events before a deletion belong to an earlier set of the same name.
    if (event.type === 'delete') return;
    if (event.type === 'create' || event.type === 'update') yield event;
    // Nothing older belongs to this set, so there is no need to search the archive.
    if (event.type === 'create') return;
    if (event.type !== 'gap' || !event.trimmed) continue;
    // The release that was current where history begins has no event left, but a read at that revision finds it.
    const first = await registry.get(sets.key(set), { rev: event.rev, signal });
    if (first) yield first;
  }
}

/** The states of the set's record that were saved to outlive retention, newest first. */
export async function savedStates(registry: Registry, set: string, signal?: AbortSignal): Promise<ReleaseState[]> {
  const { saved, codec } = registry.internals;
  const key = sets.key(set);
  const [current, refs] = await Promise.all([registry.get(key, { signal }), saved.list(key.path, { signal })]);
  const versions = await Promise.all(refs.reverse().map((ref) => saved.read(ref, { signal })));
  return versions.flatMap((stored) => {
    if (!stored || stored.createRev !== current?.createRev) return [];
    const decoded = codec.decode(stored, key.definition);
    return decoded.invalid ? [] : [entryOf(stored, decoded) as Entry<Release>];
  });
}

/** Every known state, newest first. History is read only for releases that have no saved copy. */
async function* states(registry: Registry, set: string, signal: AbortSignal | undefined): AsyncGenerator<ReleaseState> {
  const current = await registry.get(sets.key(set), { signal });
  if (!current) return;
  const saved = await savedStates(registry, set, signal);
  let last: ReleaseState = current;
  yield last;
  while (saved[0] && saved[0].value.release >= last.value.release - 1) yield (last = saved.shift()!);
  if (last.value.release === 1 && last.value.status === 'applying') return;
  for await (const state of journalledStates(registry, set, signal)) if (state.rev < last.rev) yield (last = state);
  yield* saved.filter(({ rev }) => rev < last.rev);
}

/** Each release, newest first, with its last value but its first write. A later write may come from `reconcile`. */
export async function* pastReleases(
  registry: Registry,
  set: string,
  signal?: AbortSignal,
): AsyncGenerator<ReleaseState> {
  let pending: ReleaseState | undefined;
  for await (const { value, rev, time, actor, reason } of states(registry, set, signal)) {
    if (pending && pending.value.release !== value.release) yield pending;
    pending = { value: pending?.value.release === value.release ? pending.value : value, rev, time, actor, reason };
  }
  if (pending) yield pending;
}

/** A set's latest releases, and any earlier ones still in history, newest first. An unknown set has none. */
export async function* listReleases(
  registry: Registry,
  set: string,
  options: { signal?: AbortSignal } = {},
): AsyncGenerator<ReleaseSummary> {
  checkSetName(set);
  for await (const { value, ...made } of pastReleases(registry, set, options.signal)) {
    const { release, status, rollbackTo, user, objects } = value;
    yield {
      release,
      status,
      ...(rollbackTo && { rollbackTo }),
      ...(user && { user }),
      objects: objects.map(objectIdOf),
      ...made,
    };
  }
}
