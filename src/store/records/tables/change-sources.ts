import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { hasCode } from '../../../errors/index.ts';
import type { Revision, RevisionRange } from '../../journal/format/revision.ts';
import type { SegmentSummary } from '../../journal/format/summary.ts';
import type { ArchivedFile, ChangeFilter, RowLabels } from '../../journal/read/archived.ts';
import { type JournalView, oldestOf } from '../../journal/read/journal-store.ts';
import type { ReadParts } from '../../journal/read/parts.ts';
import { inPortions } from '../read/event-maker.ts';
import type { LocalFiles, Workspace } from './local-files.ts';

type Needs = Pick<ReadParts, 'catalog' | 'codec' | 'reader' | 'archived'>;

/** The average size of a run of segments, before compression. */
const RUN_BYTES = 8 * 2 ** 20;

/** A range of history, which can be had as local Parquet files. The files may also hold changes outside the range. */
export interface ChangeSource extends RevisionRange {
  /** Two sources with the same id have the same changes. The newest history, which still grows, has none. */
  id: string | undefined;
  /** The journal's clock is no later than this at any of its changes. */
  lastClock: number;
  /** Writes files that hold at least the chosen changes, and gives their paths. The caller deletes them. */
  fetch(): Promise<string[]>;
}

/** Which changes are wanted. The filter and the labels choose the same rows, one by path and one by column. */
export interface SourceQuery extends RevisionRange {
  filter: ChangeFilter;
  labels: RowLabels;
}

/** The revisions of a range, wherever they lie. */
export async function* revisionsIn(
  { reader }: Pick<Needs, 'reader'>,
  { after, through }: RevisionRange,
  filter: ChangeFilter,
  signal: AbortSignal,
): AsyncGenerator<Revision[]> {
  const { position } = await reader.resolve({ rev: after, signal });
  yield* reader.read(position, through, filter, signal);
}

/** Sources that adjoin, and that together cover a range. */
export async function changeSources(
  parts: Needs & { files: LocalFiles; workspace: Workspace },
  view: JournalView,
  query: SourceQuery,
): Promise<ChangeSource[]> {
  const { directory, signal } = parts.workspace;
  const archived = await archivedFiles(parts, view, query, signal);
  const archiveEnd = archived ? view.archive!.current.through.rev : view.state.horizon.rev;
  const fromArchive = (archived ?? []).map(({ name, lastClock, copyTo, ...file }): ChangeSource => {
    // After etcd was restored from a backup, a file may go on into the timeline that was lost.
    const [after, through] = [Math.max(file.after, oldestOf(view).rev), Math.min(file.through, archiveEnd)];
    const fetch = async (): Promise<string[]> => {
      const path = join(directory, `${randomUUID()}.parquet`);
      return (await copyTo(path, query.labels)) ? [path] : [];
    };
    return { id: `${name} ${after} ${through}`, after, through, lastClock, fetch };
  });

  const fromEtcd = (range: RevisionRange, id: string | undefined, lastClock: number): ChangeSource => {
    const revisions = inPortions(parts, revisionsIn(parts, range, query.filter, signal), signal);
    return { ...range, id, lastClock, fetch: () => parts.files.ofChanges(revisions) };
  };
  const sources = [...fromArchive];
  let after = Math.max(archiveEnd, view.state.horizon.rev);
  let checksums: number[] = [];
  for (const segment of view.index.listed({ after })) {
    checksums.push(segment.crc);
    if (!endsRun(segment)) continue;
    const { through, batch, lastClock } = segment;
    sources.push(fromEtcd({ after, through }, `${after} ${through} ${batch} ${checksums.join()}`, lastClock));
    [after, checksums] = [through, []];
  }
  sources.push(fromEtcd({ after: Math.max(after, query.after), through: query.through }, undefined, Infinity));
  return sources.filter((source) => Math.max(source.after, query.after) < Math.min(source.through, query.through));
}

/** A segment's own checksum decides whether it ends a run. So runs keep their bounds while segments come and go. */
function endsRun({ crc, rawBytes }: SegmentSummary): boolean {
  return crc / 2 ** 32 < rawBytes / RUN_BYTES;
}

/** Undefined if the archive is not used: there is none, or it is away and etcd still holds all of the range. */
async function archivedFiles(
  parts: Needs,
  { archive, state }: JournalView,
  { after, through }: RevisionRange,
  signal: AbortSignal,
): Promise<ArchivedFile[] | undefined> {
  if (!archive || archive.current.horizon.rev > Math.min(after, state.horizon.rev)) return undefined;
  const files: ArchivedFile[] = [];
  if (after >= archive.current.through.rev) return files;
  try {
    for await (const file of (await parts.archived()).changeFiles(archive, { after, through }, signal))
      files.push(file);
    return files;
  } catch (error) {
    if (hasCode(error, 'ARCHIVE_UNAVAILABLE') && after >= state.horizon.rev) return undefined;
    throw error;
  }
}
