import type { ChangeFilter } from '../../journal/read/archived.ts';
import { JournalChanged } from '../../journal/read/journal-store.ts';
import type { ArchivePurge, PathLinks } from '../../journal/retain/upkeep.ts';
import { ALL_REVISIONS } from '../files/contents.ts';
import { mayHoldWanted } from '../files/key-filter.ts';
import type { Manifest, Page } from '../files/manifest.ts';
import { groupsUnder, keysOf, type RowKeys, rowsOf, type RowTable, storedRecordOf, versionId } from '../files/rows.ts';
import { type FetchedGroup, textOf } from '../files/table.ts';
import type { OpenArchive } from './committer.ts';
import { replaceFiles, withSnapshot, writeSnapshotList } from './edit.ts';
import type { ArchiveParts } from './parts.ts';

type Needs = Pick<ArchiveParts, 'editor' | 'encoder' | 'committer'>;

/** A table of a change file or of a snapshot. */
interface PlacedTable {
  table: RowTable;
  /** The manifest with another table in this one's place. */
  replace(manifest: Manifest, other: RowTable): Promise<Manifest>;
}

/** The tables that may hold a wanted path. Those that are `done` are left out, and those without one are added to it. */
async function* tablesWith(
  { contents, manifest: basis }: OpenArchive,
  filter: ChangeFilter,
  done: Set<string>,
  signal?: AbortSignal,
): AsyncGenerator<PlacedTable> {
  const { timeline } = contents;
  const mayHold = (part: Page | RowTable): Promise<boolean> => mayHoldWanted(timeline, part.filter, filter, signal);
  const isLeft = async (table: RowTable): Promise<boolean> => {
    if (!done.has(table.name) && !(await mayHold(table))) done.add(table.name);
    return !done.has(table.name);
  };
  for await (const file of contents.files(basis, { ...ALL_REVISIONS, signal }, mayHold)) {
    const replace = (manifest: Manifest, changes: RowTable): Promise<Manifest> =>
      replaceFiles(contents, manifest, { range: file, expected: [file], others: [{ ...file, changes }] }, signal);
    if (await isLeft(file.changes)) yield { table: file.changes, replace };
  }
  for (const snapshot of basis.snapshots) {
    const tables = await contents.tablesOf(snapshot, signal);
    for (const [index, table] of tables.entries()) {
      const replace = async (manifest: Manifest, other: RowTable): Promise<Manifest> => {
        if (!manifest.snapshots.some(({ list }) => list.name === snapshot.list.name)) throw new JournalChanged();
        return withSnapshot(
          manifest,
          await writeSnapshotList(timeline, snapshot.rev, tables.with(index, other), signal),
        );
      };
      if (await isLeft(table)) yield { table, replace };
    }
  }
}

/** A table's groups that have wanted rows, with the places of those rows. */
async function* wantedGroups(
  { contents }: OpenArchive,
  ref: RowTable,
  { under, wanted }: ChangeFilter,
  signal?: AbortSignal,
): AsyncGenerator<[FetchedGroup, RowKeys, indexes: number[]]> {
  const table = await contents.rows(ref, signal);
  for (const group of groupsUnder(table.groups, under)) {
    const fetched = await table.fetch(group, signal);
    const keyed = await keysOf(fetched);
    const indexes = [...keyed.keys.keys()].filter((at) => wanted(keyed.keys[at]!));
    if (indexes.length > 0) yield [fetched, keyed, indexes];
  }
}

/** Each wanted path that the archive has, with the paths that its moves and aliases name. */
export async function linksIn(archive: OpenArchive, filter: ChangeFilter, signal?: AbortSignal): Promise<PathLinks> {
  const links: PathLinks = new Map();
  for await (const { table } of tablesWith(archive, filter, new Set(), signal)) {
    for await (const [fetched, { keys }, indexes] of wantedGroups(archive, table, filter, signal)) {
      const columns = Object.values(await fetched(['alias_of', 'moved_from', 'moved_to']));
      for (const at of indexes) {
        const others = links.get(keys[at]!) ?? new Set();
        for (const other of columns.flatMap((column) => textOf(column[at]) ?? [])) others.add(other);
        links.set(keys[at]!, others);
      }
    }
  }
  return links;
}

/** Writes anew each table that holds a version which the plan takes. etcd's segments must have been purged before. */
export async function purgeTables({ editor, encoder, committer }: Needs, plan: ArchivePurge): Promise<void> {
  const { filter, dryRun, floor, onProgress, fence, signal } = plan;
  const options = { fence, signal, endsEpoch: true };
  // What a shipper read from etcd before the purge must not arrive after it.
  if (!dryRun) await committer.run(options, (archive) => committer.commit(archive, (manifest) => manifest, options));

  // The shipper may merge tables meanwhile. So this goes on until one manifest has none that is not yet checked.
  const checked = new Set<string>();
  const purgeNext = async (archive: OpenArchive): Promise<boolean> => {
    const total = archive.link.current.files + archive.manifest.snapshots.length;
    for await (const placed of tablesWith(archive, filter, checked, signal)) {
      const { table } = placed;
      onProgress?.({ done: Math.min(checked.size, total), total });
      const versions = await versionsTaken(archive, table, plan);
      if (versions.size === 0 || dryRun) {
        checked.add(table.name);
        continue;
      }
      // etcd's own history may hold these versions still, even if its segments do not.
      await editor.edit(({ state }) => ({ state: { floor: Math.max(state.floor, floor) } }), fence);
      const purged = await encoder.run('purge', archive.contents.timeline, { table, versions }, signal);
      await committer.commit(archive, (manifest) => placed.replace(manifest, purged), options);
      checked.add(purged.name);
      return true;
    }
    return false;
  };
  while (await committer.run(options, purgeNext));
}

async function versionsTaken(
  archive: OpenArchive,
  table: RowTable,
  { filter, takes, signal }: ArchivePurge,
): Promise<Set<string>> {
  const taken = new Set<string>();
  for await (const [fetched, keyed, indexes] of wantedGroups(archive, table, filter, signal)) {
    const rowAt = await rowsOf(fetched, keyed);
    for (const { key, record, previous } of indexes.map(rowAt)) {
      // Every copy of a version is looked at. After a merge, one may be purged already while another is not.
      for (const version of [previous, record]) {
        if (!version || taken.has(versionId(key, version))) continue;
        if (await takes(storedRecordOf(key, version))) taken.add(versionId(key, version));
      }
    }
  }
  return taken;
}
