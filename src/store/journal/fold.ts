import type { Stored } from '../codec/envelope.ts';
import { allSegments, type Log, type LogView } from './log.ts';
import { detached } from './segment.ts';
import { everything, interestIn } from './summary.ts';

/** Past this many paths, asking the index costs more than reading each segment's table. */
const MOST_INDEXED_PATHS = 1000;

/** The state that the sealed journal folds to: each record's revision by its path. */
export async function foldRevisions(log: Log, view: LogView, signal?: AbortSignal): Promise<Map<string, number>> {
  const state = new Map<string, number>();
  for await (const outline of log.each(allSegments(view), (segment) => segment.outline(), signal)) {
    for (const { rev, changes } of outline) {
      for (const { path, deleted } of changes) {
        if (deleted) state.delete(path);
        else state.set(path, rev);
      }
    }
  }
  return state;
}

/** What the sealed journal last says of each path. Undefined for one that it deleted; absent for one that it never saw. */
export async function foldRecords(
  log: Log,
  view: LogView,
  paths: ReadonlySet<string>,
  signal?: AbortSignal,
): Promise<Map<string, Stored | undefined>> {
  const records = new Map<string, Stored | undefined>();
  if (paths.size === 0) return records;
  const wanted = (path: string): boolean => paths.has(path) && !records.has(path);
  const newestFirst = allSegments(view)
    .filter(paths.size > MOST_INDEXED_PATHS ? everything : interestIn(paths))
    .reverse();
  for await (const segment of log.each(newestFirst, (opened) => opened, signal)) {
    if (!segment.concerns(wanted)) continue;
    for (const { changes } of (await segment.revisions(wanted)).reverse()) {
      for (const { path, record } of changes) if (wanted(path)) records.set(path, detached(record));
    }
    if (records.size === paths.size) break;
  }
  return records;
}
