import { hasCode } from '../../../errors/index.ts';
import type { StoredRecord } from '../../core/codec/envelope.ts';
import type { Position } from '../../core/cursor.ts';
import { recordsAt, type StateParts } from '../../journal/read/past-state.ts';
import type { EditOptions } from '../../journal/seal/editor.ts';
import type { Manifest, Snapshot } from '../files/manifest.ts';
import type { RowTable } from '../files/rows.ts';
import type { OpenArchive } from './committer.ts';
import { withSnapshot, writeSnapshotList } from './edit.ts';
import { fullnessOf } from './merge.ts';
import type { ArchiveParts } from './parts.ts';
import { registryFacts } from './ship.ts';

type Needs = Pick<ArchiveParts, StateParts | 'settings' | 'catalog' | 'encoder' | 'committer'>;

/** The records of one table, before compression, and what each adds beside its bytes. */
const [TABLE_BYTES, OVERHEAD] = [32 * 2 ** 20, 300];
/**
 * Passing over a change costs a reader about a sixth of what decoding a record does, so a snapshot is due when the
 * changes since the last are six times its size. It comes after 2 full files at the earliest, and 12 at the latest.
 */
const [OUTWEIGHED, FEWEST_FILES, MOST_FILES] = [6, 2, 12];

/** Where a snapshot is due, if one is. */
export function planSnapshot({ snapshots, lost, files, through }: Manifest): Position | undefined {
  const last = snapshots.at(-1);
  const since = last?.rev ?? 0;
  if (lost.some((range) => range.through > since)) return through;
  const full = files.filter((file) => file.isFull && file.through > since);
  const due = Math.min(Math.max(last ? OUTWEIGHED * fullnessOf(last) : 0, FEWEST_FILES), MOST_FILES);
  return full.length >= due ? { rev: full.at(-1)!.through, batch: full.at(-1)!.batch } : undefined;
}

/** Takes a snapshot if one is due, and says whether it did. */
export async function snapshotNext(parts: Needs, archive: OpenArchive, options: EditOptions): Promise<boolean> {
  const position = planSnapshot(archive.manifest);
  const snapshot = position && (await writeSnapshot(parts, archive, position, options.signal));
  if (snapshot) await parts.committer.commit(archive, (manifest) => withSnapshot(manifest, snapshot), options);
  return snapshot !== undefined;
}

/** Uploads the state at a position. Undefined if that state cannot be told, because history around it was destroyed. */
export async function writeSnapshot(
  parts: Needs,
  archive: OpenArchive,
  position: Position,
  signal?: AbortSignal,
): Promise<Snapshot | undefined> {
  const { timeline } = archive.contents;
  const { rev } = position;
  const registry = await registryFacts(parts, archive, signal);
  const tables: RowTable[] = [];
  let [records, bytes]: [StoredRecord[], number] = [[], 0];
  const endTable = async (): Promise<void> => {
    tables.push(await parts.encoder.run('snapshot', timeline, { rev, records, registry }, signal));
    [records, bytes] = [[], 0];
  };
  try {
    for await (const page of recordsAt(parts, position, { signal })) {
      for (const record of page) {
        const copy = { ...record };
        await parts.codec.fetchChunks([copy], signal);
        records.push(copy);
        if ((bytes += OVERHEAD + copy.bytes.length + (copy.body?.length ?? 0)) >= TABLE_BYTES) await endTable();
      }
    }
  } catch (error) {
    if (hasCode(error, 'HISTORY_GONE')) return undefined;
    throw error;
  }
  if (records.length > 0) await endTable();
  return writeSnapshotList(timeline, rev, tables, signal);
}
