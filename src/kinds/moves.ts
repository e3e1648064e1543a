import { type Difference, type Event, isChange, type StreamEvent } from '../events/index.ts';
import { patchBetween } from '../text/index.ts';
import { movesWithin } from './identity.ts';
import { textAt } from './values.ts';

// Streams and diffs give a move as a delete and a create. These functions give people one object that stayed.

/** A difference in which an object that moved is `changed`. Its `key` is then the later path. */
export type JoinedDifference<D extends Difference = Difference> = D & { movedFrom?: string };

/** The UID of an added or removed object that may only have moved. Undefined for any other difference. */
export function movableUidOf({ type, key, before, after }: Difference): string | undefined {
  return (type !== 'changed' && movesWithin(key) && textAt(before ?? after, 'metadata.uid')) || undefined;
}

/** The one difference that the two halves of a move stand for. */
export function joinHalves<D extends Difference>(removed: D, added: D): JoinedDifference<D> {
  const users = [...new Map([removed, added].flatMap((half) => half.users ?? []).map((user) => [user.name, user]))];
  return {
    ...added,
    type: 'changed',
    movedFrom: removed.key,
    before: removed.before,
    patch: patchBetween(removed.before, added.after),
    ...(users.length > 0 && { users: users.map(([, user]) => user) }),
  };
}

/** The differences of a diff, with each object that moved as one `changed`, in the place of its later path. */
export function joinMovedDifferences<D extends Difference>(changes: readonly D[]): JoinedDifference<D>[] {
  const halves = new Map(changes.map((change) => [`${change.type} ${movableUidOf(change)}`, change]));
  return changes.flatMap((change): JoinedDifference<D>[] => {
    const uid = movableUidOf(change);
    const [removed, added] = uid ? [halves.get(`removed ${uid}`), halves.get(`added ${uid}`)] : [];
    if (!removed || !added) return [change];
    return change === added ? [joinHalves(removed, added)] : [];
  });
}

/**
 * Events in either order, with the two halves of each move as one `update` that has `movedFrom`. If a selection has
 * only one half of a move, that half stays as it is.
 */
export function joinMoves<E extends StreamEvent>(events: readonly E[]): E[] {
  const changes = (events as readonly StreamEvent[]).filter(isChange);
  const left = new Map(changes.filter(({ movedTo }) => movedTo).map((event) => [`${event.rev} ${event.key}`, event]));
  const joined = new Map<StreamEvent, Event | undefined>();
  for (const arrival of changes) {
    const departure = arrival.type === 'create' ? left.get(`${arrival.rev} ${arrival.movedFrom}`) : undefined;
    if (!departure) continue;
    joined.set(departure, undefined);
    joined.set(arrival, { ...arrival, type: 'update', value: arrival.value, previous: departure.previous });
  }
  return events.flatMap((event) => (joined.has(event) ? ((joined.get(event) as E | undefined) ?? []) : event));
}
