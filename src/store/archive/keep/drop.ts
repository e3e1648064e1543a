import { JournalChanged } from '../../journal/read/journal-store.ts';
import type { StateParts } from '../../journal/read/past-state.ts';
import type { EditOptions } from '../../journal/seal/editor.ts';
import { LOOK_BACK_MS } from '../../requests/match.ts';
import { ALL_REVISIONS } from '../files/contents.ts';
import { bytesOf, type Manifest, sumOf, totalsOf } from '../files/manifest.ts';
import { pointAt } from '../read/points.ts';
import type { OpenArchive } from './committer.ts';
import { fileAcross, replaceFiles, unlessEmpty, withSnapshot } from './edit.ts';
import type { ArchiveParts } from './parts.ts';
import { keepRequestFiles } from './requests.ts';
import { writeSnapshot } from './snapshot.ts';

type Needs = Pick<ArchiveParts, StateParts | 'settings' | 'catalog' | 'encoder' | 'committer'>;

/** Drops the archive's history up to a revision, and leaves a snapshot in its place. It says whether there was any. */
export async function dropThrough(
  parts: Needs,
  archive: OpenArchive,
  wanted: number,
  options: EditOptions,
): Promise<boolean> {
  const { contents, manifest: basis } = archive;
  const { signal } = options;
  const cut = Math.min(wanted, basis.through.rev);
  if (cut <= basis.horizon.rev) return false;
  const horizon = await pointAt(contents, basis, cut, signal);
  const snapshot =
    basis.snapshots.find(({ rev }) => rev === cut) ?? (await writeSnapshot(parts, archive, horizon, signal));
  const across = await fileAcross(contents, basis, cut, signal);
  const rewrite = across && { files: [across], span: { after: cut, through: across.through, batch: across.batch } };
  const rest =
    rewrite && (await parts.encoder.run('rewrite', contents.timeline, { ...rewrite, effort: 'thorough' }, signal));
  const change = {
    range: { after: 0, through: cut },
    expected: across ? [across] : [],
    others: unlessEmpty(rest && { ...rest, isFull: across.isFull }),
  };
  const edit = async (manifest: Manifest): Promise<Manifest> => {
    if (manifest.horizon.rev !== basis.horizon.rev) throw new JournalChanged();
    const snapshots = manifest.snapshots.filter(({ rev }) => rev > cut);
    const lost = [
      ...(snapshot ? [] : [{ after: 0, through: cut }]),
      ...manifest.lost.filter(({ through }) => through > cut),
    ];
    const isNeeded = ({ to }: { to: number }): boolean => to >= horizon.clock - LOOK_BACK_MS;
    const trimmed = await keepRequestFiles(contents, manifest, isNeeded, signal);
    const dropped = { ...(await replaceFiles(contents, trimmed, change, signal)), horizon, snapshots, lost };
    return snapshot ? withSnapshot(dropped, snapshot) : dropped;
  };
  await parts.committer.commit(archive, edit, options);
  return true;
}

/** The revision to drop through, for the archive to take about `bytes` at most. 0 if no history is left to drop. */
export async function cutForArchiveBytes(
  { contents, manifest }: OpenArchive,
  bytes: number,
  signal?: AbortSignal,
): Promise<number> {
  const { snapshots } = manifest;
  // A new snapshot takes the place of those that go, and will be about as large as the last of them.
  const freedSnapshots = (cut: number): number =>
    sumOf(snapshots.filter(({ rev }) => rev <= cut).slice(0, -1), (one) => one.bytes);
  let [excess, cut] = [totalsOf(manifest).bytes - bytes, 0];
  for await (const file of contents.files(manifest, { ...ALL_REVISIONS, signal })) {
    const share = (excess - freedSnapshots(file.after)) / bytesOf(file);
    if (share <= 0) break;
    cut = file.after + Math.ceil(Math.min(1, share) * (file.through - file.after));
    excess -= bytesOf(file);
  }
  return cut;
}
