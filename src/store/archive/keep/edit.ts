import type { FileRef } from '../../journal/format/archive-link.ts';
import type { RevisionRange } from '../../journal/format/revision.ts';
import { JournalChanged } from '../../journal/read/journal-store.ts';
import type { Contents } from '../files/contents.ts';
import type { FilterRef } from '../files/key-filter.ts';
import {
  bytesOf,
  type ChangeFile,
  coverageOf,
  type Manifest,
  overlaps,
  type Page,
  type Snapshot,
  sumOf,
} from '../files/manifest.ts';
import type { RowTable } from '../files/rows.ts';
import type { Timeline } from '../files/timeline.ts';

/** Stores a list of files. `filter` must know all their keys, and may know more. */
export async function writePage(
  timeline: Timeline,
  files: readonly ChangeFile[],
  filter: FilterRef & FileRef,
  signal?: AbortSignal,
): Promise<Page> {
  const coverage = coverageOf(files);
  const list = await timeline.writeJson('manifests', coverage.through, files, signal);
  const changes = sumOf(files, (file) => file.changes.rows);
  return { ...coverage, list, filter, files: files.length, changes, bytes: sumOf(files, bytesOf) + filter.bytes };
}

/** Stores the list of a snapshot's tables. */
export async function writeSnapshotList(
  timeline: Timeline,
  rev: number,
  tables: readonly RowTable[],
  signal?: AbortSignal,
): Promise<Snapshot> {
  const total = (field: 'rows' | 'rawBytes' | 'bytes'): number => sumOf(tables, (table) => table[field]);
  const list = await timeline.writeJson('manifests', rev, tables, signal);
  return { rev, list, rows: total('rows'), rawBytes: total('rawBytes'), bytes: total('bytes') };
}

/**
 * Puts other files, or none, in the place of all the files that overlap a range. `expected` are those that the others
 * were made from. The others must not add keys to a page, since its filter is kept.
 */
export async function replaceFiles(
  contents: Contents,
  manifest: Manifest,
  { range, expected, others }: { range: RevisionRange; expected: readonly ChangeFile[]; others: readonly ChangeFile[] },
  signal?: AbortSignal,
): Promise<Manifest> {
  const missing = new Set(expected.map(({ changes }) => changes.name));
  const first = expected[0]?.changes.name;
  const edited = (files: readonly ChangeFile[]): ChangeFile[] =>
    files.flatMap((file) => {
      if (!overlaps(file, range)) return file;
      const isInside = file.after >= range.after && file.through <= range.through;
      // A file that reaches past the range holds changes that no other would.
      if (!missing.delete(file.changes.name) && !isInside) throw new JournalChanged();
      return file.changes.name === first ? others : [];
    });
  const pages: Page[] = [];
  for (const page of manifest.pages) {
    const files = overlaps(page, range) ? edited(await contents.filesOf(page, signal)) : undefined;
    if (!files) pages.push(page);
    else if (files.length > 0) pages.push(await writePage(contents.timeline, files, page.filter, signal));
  }
  const files = edited(manifest.files);
  if (missing.size > 0) throw new JournalChanged();
  return { ...manifest, pages, files };
}

/** The manifest with a snapshot added, in place of any at the same revision. */
export function withSnapshot(manifest: Manifest, snapshot: Snapshot): Manifest {
  if (snapshot.rev < manifest.horizon.rev) throw new JournalChanged();
  const others = manifest.snapshots.filter(({ rev }) => rev !== snapshot.rev);
  return { ...manifest, snapshots: [...others, snapshot].sort((a, b) => a.rev - b.rev) };
}

/** The file that holds revisions on both sides of the end of revision `rev`. */
export async function fileAcross(
  contents: Contents,
  manifest: Manifest,
  rev: number,
  signal?: AbortSignal,
): Promise<ChangeFile | undefined> {
  for await (const file of contents.files(manifest, { after: rev, through: rev, signal })) return file;
  return undefined;
}

/** A file that was cut short may have nothing left in it. */
export function unlessEmpty(file: ChangeFile | undefined): ChangeFile[] {
  return file && (file.changes.rows > 0 || file.hasGaps) ? [file] : [];
}
