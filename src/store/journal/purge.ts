import { parseEnvelope, purgedBytes, type Stored } from '../codec/envelope.ts';
import { allSegments, type LogView, untilUnovertaken } from './log.ts';
import type { Scope } from './reader.ts';
import { encodeSegment } from './segment.ts';
import { everything, type Interest, interestIn } from './summary.ts';
import { type Editor, releaseChunks } from './trim.ts';

/** Only records of these collections move and have aliases, and they keep their namespace and name. */
const MOVABLE = /^((?:pod|deployment)\/[^/]+)\/.*(\/[^/]+)$/;
/** Past this many paths, asking the index costs more than reading each segment's table. */
const MOST_INDEXED_PATHS = 1000;

/** How the reason of a purge's gap begins. It is stored, and tells such a gap from a mirror's. */
export const PURGED = 'past values were purged';

/** What to purge. */
export interface PurgePlan {
  scope: Scope;
  /** Asked about each version, perhaps more than once. A current version stays whatever the answer is. */
  takes: (stored: Stored, isCurrent: boolean) => Promise<boolean>;
  dryRun: boolean;
  /** Told how many segments have been gone through. */
  onProgress?: ((progress: { done: number; total: number }) => void) | undefined;
}

/**
 * Takes past values out of the sealed journal: those of the records in scope, and of their former homes and aliases.
 * Returns the paths of all these records.
 */
export async function purgeSegments(
  editor: Editor,
  { scope, takes, dryRun, onProgress }: PurgePlan,
): Promise<string[]> {
  const { log, fence, signal } = editor;
  return untilUnovertaken(async () => {
    const view = await log.view(signal);
    const paths = await withCopies(editor, view, (await currentRevisions(editor, view, scope)).keys());
    if (paths.size === 0) return [];
    const interest = interestInAll(paths);
    const wanted = (path: string): boolean => paths.has(path);
    const current = await currentRevisions(editor, view, { interest, wanted });
    const summaries = allSegments(view).filter(interest);
    let isFloorRaised = false;
    for (const [done, summary] of summaries.entries()) {
      onProgress?.({ done, total: summaries.length });
      const segment = await log.open(summary, signal);
      if (!segment.concerns(wanted)) continue;
      const revisions = await segment.revisions();
      let isChanged = false;
      const emptied = async (stored: Stored | undefined): Promise<Stored | undefined> => {
        const isCurrent = stored?.rev === current.get(stored?.path ?? '');
        if (!stored || !(await takes(stored, isCurrent)) || isCurrent) return stored;
        isChanged = true;
        return { ...stored, bytes: purgedBytes(stored.bytes) };
      };
      for (const change of revisions.flatMap(({ changes }) => changes)) {
        if (!wanted(change.path)) continue;
        change.record = await emptied(change.record);
        change.previous = await emptied(change.previous);
      }
      if (!isChanged || dryRun) continue;
      if (!isFloorRaised) {
        // From here on, nothing older is read from etcd's own history, which keeps the values until it is compacted.
        await log.edit(({ state }) => ({ state: { floor: Math.max(state.floor, view.sealed.rev) } }), fence);
        isFloorRaised = true;
      }
      const add = [await encodeSegment(segment.span, revisions)];
      await log.edit(() => ({ remove: [summary], add }), fence);
      await releaseChunks(editor, [summary]);
    }
    return [...paths];
  });
}

function interestInAll(paths: ReadonlySet<string>): Interest {
  return paths.size > MOST_INDEXED_PATHS ? everything : interestIn(paths);
}

/** Each record in scope that the sealed journal has seen, with its revision, or with 0 if it is deleted. */
async function currentRevisions(
  { log, signal }: Editor,
  view: LogView,
  { interest, wanted }: Scope,
): Promise<Map<string, number>> {
  const current = new Map<string, number>();
  for await (const outline of log.each(allSegments(view).filter(interest), (segment) => segment.outline(), signal)) {
    for (const { rev, changes } of outline) {
      for (const { path, deleted } of changes) if (wanted(path)) current.set(path, deleted ? 0 : rev);
    }
  }
  return current;
}

/** The paths given, and every path that moves and aliases connect them with. */
async function withCopies({ log, signal }: Editor, view: LogView, given: Iterable<string>): Promise<Set<string>> {
  const paths = new Set(given);
  const movable = [...paths].filter((path) => MOVABLE.test(path));
  if (movable.length === 0) return paths;
  const nameOf = (path: string): string => path.replace(MOVABLE, '$1$2');
  const names = new Set(movable.map(nameOf));
  const isNamesake = (other: string): boolean => names.has(nameOf(other));
  const links = new Map<string, Set<string>>();
  const link = (from: string, to: string): unknown => links.set(from, (links.get(from) ?? new Set<string>()).add(to));
  const namespaces = new Set(movable.map((path) => path.replace(MOVABLE, '$1')));
  const summaries = allSegments(view).filter(interestInAll(namespaces));
  for await (const segment of log.each(summaries, (opened) => opened, signal)) {
    if (!segment.concerns(isNamesake)) continue;
    for (const change of (await segment.revisions(isNamesake)).flatMap(({ changes }) => changes)) {
      const metas = [change.record, change.previous].map((stored) => stored && parseEnvelope(stored.bytes)?.annals);
      for (const other of [...metas, change.stamp].flatMap((meta) => [meta?.movedFrom, meta?.movedTo, meta?.aliasOf])) {
        if (other === undefined) continue;
        link(change.path, other);
        link(other, change.path);
      }
    }
  }
  for (const known of paths) for (const other of links.get(known) ?? []) paths.add(other);
  return paths;
}
