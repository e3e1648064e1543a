import { homesOf } from '../../../keys/moves.ts';
import { ANY } from '../../../keys/path.ts';
import { parseEnvelope, purgedBytes, type StoredRecord } from '../../core/codec/envelope.ts';
import type { ChangeFilter } from '../read/archived.ts';
import { type JournalView, retryIfJournalChanges } from '../read/journal-store.ts';
import type { EditOptions } from '../seal/editor.ts';
import type { JournalParts } from '../seal/parts.ts';
import type { PathLinks } from './upkeep.ts';

type Needs = Pick<JournalParts, 'catalog' | 'journalStore' | 'editor'>;

/** What to purge. */
export interface PurgePlan extends EditOptions {
  filter: ChangeFilter;
  /** Asked about each version, perhaps more than once. A current version stays whatever the answer is. */
  takes: (stored: StoredRecord, isCurrent: boolean) => Promise<boolean>;
  /** The wanted paths that the archive has. The segments may have dropped a record, or a move that leads to one. */
  archived: (filter: ChangeFilter) => Promise<PathLinks>;
  dryRun: boolean;
  /** Told how many segments have been gone through. */
  onProgress?: ((progress: { done: number; total: number }) => void) | undefined;
}

/** The records that a purge has gone through, as they were when the sealed journal ended at revision `through`. */
export interface PurgedPaths {
  paths: ReadonlySet<string>;
  through: number;
  /** The revision of each record that the segments have seen. A deleted record has 0. */
  current: ReadonlyMap<string, number>;
}

/**
 * Takes past values out of the sealed journal: those of the chosen records, and those under their former paths and
 * their aliases.
 */
export function purgeSegments(
  parts: Needs,
  { filter, takes, archived, dryRun, onProgress, fence, signal }: PurgePlan,
): Promise<PurgedPaths> {
  const { journalStore, editor } = parts;
  return retryIfJournalChanges(async () => {
    const view = await journalStore.view(signal);
    const chosen = await currentRevisions(parts, view, filter, signal);
    const given = [...chosen.keys(), ...(await archived(filter)).keys()];
    const paths = await withCopies(parts, view, given, archived, signal);
    const under = [...paths];
    const wanted = (path: string): boolean => paths.has(path);
    const current = await currentRevisions(parts, view, { under, wanted }, signal);
    const total = view.index.totals({ under }).segments;
    let [done, isFloorRaised] = [0, false];

    for (const summary of view.index.find({ under })) {
      onProgress?.({ done: done++, total });
      const segment = await journalStore.open(summary, signal);
      if (!segment.concerns(wanted)) continue;
      const revisions = await segment.revisions();
      let isChanged = false;
      const emptied = async (stored: StoredRecord | undefined): Promise<StoredRecord | undefined> => {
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
        // etcd's own history keeps the values until it is compacted, so from now on nothing older is read from there.
        await editor.edit(({ state }) => ({ state: { floor: Math.max(state.floor, view.sealed.rev) } }), fence);
        isFloorRaised = true;
      }
      await editor.rewrite(summary, revisions, fence);
      await editor.releaseChunks([summary], signal);
    }
    return { paths, through: view.sealed.rev, current };
  });
}

/** The revision of each wanted record that the sealed journal has seen. A deleted record has 0. */
async function currentRevisions(
  { journalStore }: Needs,
  view: JournalView,
  { under, wanted }: ChangeFilter,
  signal?: AbortSignal,
): Promise<Map<string, number>> {
  const current = new Map<string, number>();
  for await (const outline of journalStore.read(view, { under, signal }, (segment) => segment.outline())) {
    for (const { rev, changes } of outline) {
      for (const { path, deleted } of changes) if (wanted(path)) current.set(path, deleted ? 0 : rev);
    }
  }
  return current;
}

/** The paths given, and every path that moves and aliases connect them with. */
async function withCopies(
  { journalStore, catalog }: Needs,
  view: JournalView,
  given: Iterable<string>,
  archived: PurgePlan['archived'],
  signal?: AbortSignal,
): Promise<Set<string>> {
  const paths = new Set(given);
  const homes = (path: string): string | undefined => homesOf(path, catalog.definitionOf(path));
  const patterns = new Set([...paths].flatMap((path) => homes(path) ?? []));
  if (patterns.size === 0) return paths;
  const mayBeCopy = (path: string): boolean => patterns.has(homes(path) ?? '');
  const links = new Map<string, Set<string>>();
  const link = (from: string, to: string): unknown => links.set(from, (links.get(from) ?? new Set<string>()).add(to));

  const under = [...new Set(Array.from(patterns, (pattern) => pattern.split(`/${ANY}`)[0]!))];
  for await (const segment of journalStore.read(view, { under, signal }, (opened) => opened)) {
    if (!segment.concerns(mayBeCopy)) continue;
    for (const change of (await segment.revisions(mayBeCopy)).flatMap(({ changes }) => changes)) {
      const metas = [change.record, change.previous].map((stored) => stored && parseEnvelope(stored.bytes)?.annals);
      for (const other of [...metas, change.stamp].flatMap((meta) => [meta?.movedFrom, meta?.movedTo, meta?.aliasOf])) {
        if (other === undefined) continue;
        link(change.path, other);
        link(other, change.path);
      }
    }
  }
  for (const [path, others] of await archived({ under, wanted: mayBeCopy })) {
    for (const other of others) {
      link(path, other);
      link(other, path);
    }
  }
  for (const known of paths) for (const other of links.get(known) ?? []) paths.add(other);
  return paths;
}
