// A pod or a workload is filed under the Service that selects it, so its path changes when a Service comes or goes.

const FIXED_START = /^(?:pod|deployment)\/[^/]+\//;

/** The start of a path that its record keeps when it moves, such as `pod/shop/`. Undefined if it never moves. */
export function movesWithin(path: string): string | undefined {
  return FIXED_START.exec(path)?.[0];
}

/**
 * A record's id is its path without the segments that change in a move. All the paths of one object, and its aliases,
 * have the same id. So does a later object of the same name, and only the UID tells the two apart.
 */
export function recordIdOf(path: string): string {
  const start = movesWithin(path);
  return start === undefined ? path : start + path.slice(path.lastIndexOf('/') + 1);
}

/** The pattern of every path that a pod or workload could have. Undefined for a record that never moves. */
export function anyHomeOf(path: string): string | undefined {
  const start = movesWithin(path);
  return start && `${start}${path.startsWith('pod/') ? '*/*' : '*'}${path.slice(path.lastIndexOf('/'))}`;
}

/**
 * A node is stored as two records, under `node/info` and `node/status`. Given the path or the root of either record,
 * this returns that of the other. Undefined for every other path.
 */
export function companionOf(path: string): string | undefined {
  const [, half, rest] = /^node\/(info|status)(\/.*|)$/.exec(path) ?? [];
  return half && `node/${half === 'info' ? 'status' : 'info'}${rest}`;
}
