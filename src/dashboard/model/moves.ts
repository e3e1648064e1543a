import type { Entry } from '../../client/index.ts';
import { NONE } from '../../keys/path.ts';
import { movesWithin, recordIdOf } from '../../kinds/index.ts';

// A pod or a workload is filed under its Service, so an address may name a path that it had at another time.

/** The path that an object has among `entries`. A path that is still in use, or whose object is gone, stays. */
export function currentPath(path: string, entries: readonly Entry[]): string {
  const start = movesWithin(path);
  if (start === undefined) return path;
  const id = recordIdOf(path);
  const homes = entries.filter(({ key }) => key.startsWith(start) && recordIdOf(key) === id);
  if (homes.some(({ key }) => key === path)) return path;
  return (homes.find(({ aliasOf }) => aliasOf === undefined) ?? homes[0])?.key ?? path;
}

/** As {@link currentPath}, for a scope that names a workload. */
export function currentScope(scope: string, entries: readonly Entry[]): string {
  const workload = scope.split('/')[2];
  // A Service may select only some pods of a workload. Such a scope has pods, but no record of its own.
  if (workload === undefined || workload === NONE || entries.some(({ key }) => key.startsWith(`pod/${scope}/`))) {
    return scope;
  }
  return currentPath(`deployment/${scope}`, entries).slice('deployment/'.length);
}
