import { AnnalsError } from '../../errors/index.ts';
import type { ObjectName } from '../../events/index.ts';
import { ANY, parsePath } from '../../keys/path.ts';
import { anyHomeOf, describeObject, isEventPath, objectNameOf, unrecordedSentences } from '../../kinds/index.ts';
import type { HistorySource, Moment } from './history-source.ts';

/** The object that is asked about. */
export interface Subject {
  /** Its `key` is where it was filed last. */
  object: ObjectName;
  /** When it was deleted, if it no longer existed at the moment that is asked about. */
  deleted?: Moment;
}

/** How many segments the path of one object has, for each collection of Kubernetes objects. */
const LENGTHS = new Map(
  Object.entries({
    namespace: 2,
    service: 3,
    config: 3,
    secret: 3,
    volume: 3,
    route: 3,
    node: 3,
    deployment: 4,
    resource: 4,
    pod: 5,
  }),
);

/** The one object that a path names, as a path in which only what the object is filed under may be a wildcard. */
function checkedPath(path: string): string {
  const segments = parsePath(path);
  const own = segments
    .join('/')
    .replace(/^endpoint\//, 'service/')
    .replace(/^node\/(status|\*)\//, 'node/info/');
  const fixed = anyHomeOf(own) ? [segments[1], segments.at(-1)] : own.split('/');
  if (LENGTHS.get(own.split('/')[0]!) === segments.length && !fixed.includes(ANY) && !isEventPath(own)) return own;
  throw new AnnalsError(
    'INVALID',
    `${path || 'The empty path'} is not one Kubernetes object. Give a path such as deployment/shop/*/api or namespace/shop.`,
  );
}

/** Finds an object by any path that it has had, even if it has moved or was deleted. Undefined if history has none. */
export async function findObject(source: HistorySource, path: string): Promise<Subject | undefined> {
  const anywhere = anyHomeOf(path) ?? path;
  for (const where of new Set([path, anywhere])) {
    if (source.access.coveredUnder(where).length === 0) continue;
    for await (const entry of source.entries([where], source.end)) {
      if (!('aliasOf' in entry)) return { object: objectNameOf(entry.key) };
    }
  }
  const all = { start: { rev: undefined, time: 0 }, end: source.end };
  for await (const { key, rev, time, aliasOf, movedTo } of source.changes([anywhere], all)) {
    if (movedTo) throw new AnnalsError('FORBIDDEN', `${path} has moved to a path that you may not read.`);
    if (!aliasOf) return { object: objectNameOf(key), deleted: { rev, time: Date.parse(time) } };
  }
  return undefined;
}

/** As {@link findObject}, for a path that a caller gave. It fails if there is no such object, and says how sure that is. */
export async function findSubject(source: HistorySource, given: string): Promise<Subject> {
  const path = checkedPath(given);
  if (source.access.coveredUnder(path).length === 0) throw new AnnalsError('FORBIDDEN', `You may not read ${path}.`);
  const found = await findObject(source, path);
  if (found) return found;
  if ((await source.blindSpots(0)).some(({ type }) => type === 'unreachable')) {
    throw new AnnalsError(
      'ARCHIVE_UNAVAILABLE',
      `${path} is not in recent history, and the archive cannot be reached.`,
    );
  }
  const { registry, end, signal } = source;
  const object = objectNameOf(path);
  const name = describeObject(object) + (object.namespace ? ` in ${object.namespace}` : '');
  const unrecorded = unrecordedSentences(await registry.unrecorded(path, { at: end.rev, signal }), String);
  const advice =
    unrecorded.length > 0 ? `It may have existed all the same. ${unrecorded.join(' ')}` : 'Check the name.';
  throw new AnnalsError('NOT_FOUND', `History has no ${name} up to revision ${end.rev}. ${advice}`);
}
