import { setImmediate } from 'node:timers/promises';
import { ahead, mapAhead } from '../../../async/index.ts';
import type { StoredRecord } from '../../core/codec/envelope.ts';
import { free } from '../../journal/format/frame.ts';
import { type RecordChange, type Revision, type RevisionRange, weightOf } from '../../journal/format/revision.ts';
import type { ArchiveQuery } from '../../journal/read/archived.ts';
import type { Contents } from '../files/contents.ts';
import { mayHoldWanted } from '../files/key-filter.ts';
import { type ChangeFile, type Manifest, overlaps, type Page } from '../files/manifest.ts';
import { type RevisionFacts, revisionRowsOf } from '../files/revisions.ts';
import { extraOf, groupsUnder, keysOf, type RowKeys, rowsOf, storedRecordOf, type Version } from '../files/rows.ts';
import type { FetchedGroup, Table } from '../files/table.ts';

// A file is sorted by key, and history is read by revision. So a reader takes one window of revisions at a time: it
// goes through the file, keeps the changes in that window, and sorts them. Going through a file is cheap beside parsing
// its values, so a file can be several times the size of a window. That is what lets a key's changes share a file.

/** The memory that the windows of one process share, and the least that a window gets when the rest is taken. */
const [ALL_WINDOWS_BYTES, SMALLEST_WINDOW_BYTES] = [128 * 2 ** 20, 16 * 2 ** 20];
/** Roughly what holding a change costs beside its bytes. */
const OVERHEAD = 400;
const PORTION_BYTES = 2 ** 20;
const SLAB_BYTES = 2 ** 20;

let windowBytesInUse = 0;

/**
 * The memory of one window's envelopes, which can be freed at once. A window lives long enough for V8 to leave it to a
 * full garbage collection, and two or three would otherwise pile up.
 */
class Slabs {
  readonly #slabs: Buffer[] = [];
  #used = 0;

  readonly allocate = (size: number): Buffer => {
    if (this.#used + size > (this.#slabs.at(-1)?.length ?? 0)) {
      // Slabs start small, since most reads want only a few changes.
      this.#slabs.push(Buffer.allocUnsafeSlow(Math.max(size, SLAB_BYTES >> Math.max(0, 6 - this.#slabs.length))));
      this.#used = 0;
    }
    return this.#slabs.at(-1)!.subarray(this.#used, (this.#used += size));
  };

  free(): void {
    for (const slab of this.#slabs) free(slab);
  }
}

/** A group of rows, and which of them are wanted. */
interface WantedGroup extends RowKeys {
  fetched: FetchedGroup;
  indexes: number[];
}

/** A wanted row's place in the order of revisions, and the memory that it needs. */
interface PlannedRow {
  key: string;
  rev: number;
  size: number;
}

/** The revisions that a query chooses, in portions. */
export async function* readChanges(
  contents: Contents,
  manifest: Manifest,
  query: ArchiveQuery,
): AsyncGenerator<Revision[]> {
  const { timeline } = contents;
  const wantsGaps = query.onlyMoves !== true;
  const isPageWanted = async ({ hasGaps, filter }: Page): Promise<boolean> =>
    (wantsGaps && hasGaps) || mayHoldWanted(timeline, filter, query, query.signal);
  const candidates = mapAhead(contents.files(manifest, query, isPageWanted), async (file) => {
    return { file, hasChanges: await mayHoldWanted(timeline, file.changes.filter, query, query.signal) };
  });
  for await (const { file, hasChanges } of candidates) {
    if (hasChanges || (wantsGaps && file.hasGaps)) yield* readFile(contents, file, hasChanges, query);
  }
}

async function* readFile(
  contents: Contents,
  file: ChangeFile,
  hasChanges: boolean,
  query: ArchiveQuery,
): AsyncGenerator<Revision[]> {
  const { newestFirst } = query;
  const revisionTable = ahead(contents.revisions(file, query.signal));
  const { groups, planned } = hasChanges ? await plan(contents, file, query) : { groups: [], planned: [] };
  planned.sort((a, b) => (newestFirst ? b.rev - a.rev : a.rev - b.rev));
  let rest = { after: Math.max(query.after, file.after), through: Math.min(query.through, file.through) };
  while (rest.after < rest.through) {
    const { count, bytes } = nextWindow(planned);
    const next = planned[count];
    planned.splice(0, count);
    const split = !next ? rest[newestFirst ? 'after' : 'through'] : newestFirst ? next.rev : next.rev - 1;
    const window = newestFirst ? { ...rest, after: split } : { ...rest, through: split };
    rest = newestFirst ? { ...rest, through: split } : { ...rest, after: split };
    const slabs = new Slabs();
    windowBytesInUse += bytes;
    try {
      const table = await revisionTable;
      const revisions = await withRevisions(table, await changesIn(groups, window, slabs, query.signal), window, query);
      if (!newestFirst) revisions.reverse();
      while (revisions.length > 0) {
        await setImmediate();
        yield takePortion(revisions);
      }
      if (query.reuseBuffers) slabs.free();
    } finally {
      windowBytesInUse -= bytes;
    }
  }
}

/** Fetches the groups that hold wanted rows, and lists those rows. */
async function plan(
  contents: Contents,
  file: ChangeFile,
  { after, through, under, wanted, signal }: ArchiveQuery,
): Promise<{ groups: WantedGroup[]; planned: PlannedRow[] }> {
  const table = await contents.rows(file.changes, signal);
  const candidates = groupsUnder(table.groups, under).filter(
    ({ lowestRev, highestRev }) => highestRev > after && lowestRev <= through,
  );
  const [groups, planned]: [WantedGroup[], PlannedRow[]] = [[], []];
  for await (const fetched of mapAhead(candidates, (group) => table.fetch(group, signal))) {
    const { keys, revs } = await keysOf(fetched);
    const indexes = [...keys.keys()].filter((at) => revs[at]! > after && revs[at]! <= through && wanted(keys[at]!));
    if (indexes.length === 0) continue;
    const { size } = await fetched(['size']);
    groups.push({ fetched, keys, revs, indexes });
    for (const at of indexes) planned.push({ key: keys[at]!, rev: revs[at]!, size: Number(size[at]) });
  }
  return { groups, planned };
}

/** How many of the rows fit into the next window. It ends between two revisions, and holds at least one. */
function nextWindow(rows: readonly PlannedRow[]): { count: number; bytes: number } {
  const room = Math.max(SMALLEST_WINDOW_BYTES, ALL_WINDOWS_BYTES - windowBytesInUse);
  const keys = new Set<string>();
  let [count, bytes] = [0, 0];
  for (const { key, rev, size } of rows) {
    if (bytes >= room && rev !== rows[count - 1]!.rev) break;
    // Within a window, a change's previous version is the record of the change before it.
    bytes += OVERHEAD + (keys.has(key) ? size : 2 * size);
    keys.add(key);
    count++;
  }
  return { count, bytes };
}

/** The wanted changes of a window, by revision. */
async function changesIn(
  groups: readonly WantedGroup[],
  { after, through }: RevisionRange,
  { allocate }: Slabs,
  signal: AbortSignal | undefined,
): Promise<Map<number, RecordChange[]>> {
  const changes = new Map<number, RecordChange[]>();
  for (const group of groups) {
    const indexes = group.indexes.filter((at) => group.revs[at]! > after && group.revs[at]! <= through);
    if (indexes.length === 0) continue;
    // Decoding awaits no I/O, and would otherwise hold up the process's other work.
    await setImmediate();
    signal?.throwIfAborted();
    const rowAt = await rowsOf(group.fetched, group);
    let last: { version: Version; stored: StoredRecord } | undefined;
    for (const at of indexes) {
      const { key: path, rev, record, previous, extra } = rowAt(at);
      const isShared =
        last?.stored.path === path &&
        previous &&
        (last.version.meta ?? last.version.stored) === (previous.meta ?? previous.stored);
      const { stamp, inferred } = extraOf(group.fetched, extra);
      const change: RecordChange = {
        path,
        record: record && storedRecordOf(path, record, allocate),
        previous: isShared ? last!.stored : previous && storedRecordOf(path, previous, allocate),
        stamp,
        inferred,
      };
      last = record && { version: record, stored: change.record! };
      if (!changes.get(rev)?.push(change)) changes.set(rev, [change]);
    }
  }
  return changes;
}

/** The window's revisions that have one of these changes or a gap, oldest first. */
async function withRevisions(
  table: Table<RevisionFacts>,
  changes: ReadonlyMap<number, RecordChange[]>,
  window: RevisionRange,
  { onlyMoves, signal }: ArchiveQuery,
): Promise<Revision[]> {
  const revs = [...changes.keys()];
  const groups = table.groups.filter(
    ({ firstRev, lastRev, hasGaps }) =>
      overlaps({ after: firstRev - 1, through: lastRev }, window) &&
      ((hasGaps && !onlyMoves) || revs.some((rev) => rev >= firstRev && rev <= lastRev)),
  );
  const isWanted = (rev: number, hasGaps: boolean): boolean =>
    changes.has(rev) || (hasGaps && rev > window.after && rev <= window.through);
  const revisions: Revision[] = [];
  for await (const fetched of mapAhead(groups, (group) => table.fetch(group, signal))) {
    for (const row of await revisionRowsOf(fetched, isWanted)) {
      revisions.push({ ...row, changes: changes.get(row.rev) ?? [] });
    }
  }
  return revisions;
}

/** Takes a portion from the end of the list, last revision first, so that the list lets go of what has been read. */
function takePortion(revisions: Revision[]): Revision[] {
  const portion: Revision[] = [];
  for (let bytes = 0; bytes < PORTION_BYTES && revisions.length > 0; bytes += weightOf(portion.at(-1)!)) {
    portion.push(revisions.pop()!);
  }
  return portion;
}
