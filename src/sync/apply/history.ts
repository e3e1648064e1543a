import { entryOf } from '../../store/codec/codec.ts';
import type { Entry, Registry } from '../../store/index.ts';
import { idOf } from './identity.ts';
import { type Release, sets } from './releases.ts';
import { checkSetName } from './run.ts';
import type { ObjectId } from './types.ts';

/** One release of a set. `rev`, `time`, `actor` and `reason` are those of the write that made it current. */
export interface ReleaseSummary extends Pick<Entry, 'rev' | 'time' | 'actor' | 'reason'> {
  release: number;
  /** `applying` stays if the process died. */
  status: 'applying' | 'applied' | 'failed';
  /** For a rollback, the release that it returned to. */
  rollbackTo?: number;
  objects: ObjectId[];
}

/** One version of a set's record. */
export type State = Pick<Entry<Release>, 'value' | 'rev' | 'time' | 'actor' | 'reason'>;

/** Every state of the set's record that history still holds, newest first. */
export async function* journalledStates(registry: Registry, set: string, signal?: AbortSignal): AsyncGenerator<State> {
  for await (const event of registry.history(sets.key(set), { reverse: true, signal })) {
    // What lies before a deletion was another set of the same name.
    if (event.type === 'delete') return;
    if (event.type === 'create' || event.type === 'update') yield event;
    if (event.type !== 'gap' || !event.trimmed) continue;
    // The release that was current when history begins has no event left, but it is still the state of that moment.
    const first = await registry.get(sets.key(set), { rev: event.rev, signal });
    if (first) yield first;
  }
}

/** The states of the set's record that were saved to outlive retention, newest first. */
export async function savedStates(registry: Registry, set: string, signal?: AbortSignal): Promise<State[]> {
  const { saved, context } = registry.engine;
  const key = sets.key(set);
  const [current, refs] = await Promise.all([registry.get(key, { signal }), saved.list(key.path, { signal })]);
  const versions = await Promise.all(refs.reverse().map((ref) => saved.read(ref, { signal })));
  return versions.flatMap((stored) => {
    if (!stored || stored.createRev !== current?.createRev) return [];
    const decoded = context.codec.decode(stored, key.definition);
    return decoded.invalid ? [] : [entryOf(stored, decoded) as Entry<Release>];
  });
}

/** Every state that is known, newest first. History is read only for releases of which no copy is saved. */
async function* states(registry: Registry, set: string, signal: AbortSignal | undefined): AsyncGenerator<State> {
  const current = await registry.get(sets.key(set), { signal });
  if (!current) return;
  const saved = await savedStates(registry, set, signal);
  let last: State = current;
  yield last;
  while (saved[0] && saved[0].value.release >= last.value.release - 1) yield (last = saved.shift()!);
  if (last.value.release === 1 && last.value.status === 'applying') return;
  for await (const state of journalledStates(registry, set, signal)) if (state.rev < last.rev) yield (last = state);
  yield* saved.filter(({ rev }) => rev < last.rev);
}

/** Each release, newest first: its last value, with the first write, since a later one may be a reconciler's. */
export async function* pastReleases(registry: Registry, set: string, signal?: AbortSignal): AsyncGenerator<State> {
  let held: State | undefined;
  for await (const { value, rev, time, actor, reason } of states(registry, set, signal)) {
    if (held && held.value.release !== value.release) yield held;
    held = { value: held?.value.release === value.release ? held.value : value, rev, time, actor, reason };
  }
  if (held) yield held;
}

/** A set's latest releases, and the earlier ones that history still holds, newest first. There are none for an unknown set. */
export async function* listReleases(
  registry: Registry,
  set: string,
  options: { signal?: AbortSignal } = {},
): AsyncGenerator<ReleaseSummary> {
  checkSetName(set);
  for await (const { value, ...made } of pastReleases(registry, set, options.signal)) {
    const { release, status, rollbackTo, objects } = value;
    yield { release, status, ...(rollbackTo && { rollbackTo }), objects: objects.map(idOf), ...made };
  }
}
