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

type State = Pick<Entry<Release>, 'value' | 'rev' | 'time' | 'actor' | 'reason'>;

/** Every state of the set's record that history still holds, newest first. */
async function* states(registry: Registry, set: string, signal: AbortSignal | undefined): AsyncGenerator<State> {
  for await (const event of registry.history(sets.key(set), { reverse: true, signal })) {
    // What lies before a deletion was another set of the same name.
    if (event.type === 'delete') return;
    if (event.type === 'create' || event.type === 'update') yield event;
  }
  // The release that was current when history begins has no event left, but it is still the state of that moment.
  const { oldest } = await registry.journal.status({ signal });
  const first = oldest.rev > 0 ? await registry.get(sets.key(set), { rev: oldest.rev, signal }) : undefined;
  if (first) yield first;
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

/** The releases of a set that history still holds, newest first. There are none for an unknown set. */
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
