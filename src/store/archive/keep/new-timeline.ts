import pLimit from 'p-limit';
import { hasCode } from '../../../errors/index.ts';
import type { ArchiveCommit, ArchiveLink } from '../../journal/format/archive-link.ts';
import type { Horizon } from '../../journal/format/state.ts';
import { JournalChanged } from '../../journal/read/journal-store.ts';
import type { JournalParts } from '../../journal/seal/parts.ts';
import type { Encoder } from '../encode/encoder.ts';
import { commitOf, latestCommit, publish } from '../files/commits.ts';
import type { Contents } from '../files/contents.ts';
import { type ChangeFile, emptyManifest, type Manifest } from '../files/manifest.ts';
import { Timeline } from '../files/timeline.ts';
import { fileAcross, unlessEmpty } from './edit.ts';

type Needs = Pick<JournalParts, 'clock' | 'journalStore'> & { encoder: Encoder };

const COPIES_AT_ONCE = 8;

/**
 * Starts the timeline `link.nextTimeline` with a copy of the history that etcd shares with the earlier one. The earlier
 * timeline is never changed again, and can be deleted or recovered by itself. This is safe to do again.
 */
export async function startTimeline(
  parts: Needs,
  link: ArchiveLink,
  earlier: { contents: Contents; latest: ArchiveCommit },
  signal?: AbortSignal,
): Promise<ArchiveCommit> {
  const { contents, latest } = earlier;
  const timeline = new Timeline(contents.timeline.bucket, link.nextTimeline!);
  const done = await latestCommit(timeline, signal);
  if (done) return done;
  const shared = link.current.through;
  const manifest =
    (await sharedHistory(parts, contents, latest, shared, timeline, signal)) ??
    emptyManifest((await parts.journalStore.view(signal)).state.horizon);
  return firstCommit(timeline, manifest, parts.clock.iso(), signal);
}

/** Copies the earlier timeline up to `shared`. Undefined if that timeline has dropped all of that history. */
async function sharedHistory(
  parts: Needs,
  contents: Contents,
  latest: ArchiveCommit,
  shared: Horizon,
  target: Timeline,
  signal?: AbortSignal,
): Promise<Manifest | undefined> {
  if (latest.horizon.rev >= shared.rev) return undefined;
  // A copy of the registry may still be using the earlier timeline, and may delete files that it has replaced.
  const checkUnswept = async (): Promise<void> => {
    if ((await latestCommit(contents.timeline, signal))?.epoch !== latest.epoch) throw new JournalChanged();
  };
  try {
    const source = await contents.manifest(latest.manifest, signal);
    const { manifest, isWhole } = await copyThrough(parts, contents, source, shared, target, signal);
    if (!isWhole) await checkUnswept();
    return manifest;
  } catch (error) {
    if (hasCode(error, 'CORRUPT')) await checkUnswept();
    throw error;
  }
}

/** Makes a manifest the first of a timeline, unless another process has just done so. */
export async function firstCommit(
  timeline: Timeline,
  manifest: Manifest,
  time: string,
  signal?: AbortSignal,
): Promise<ArchiveCommit> {
  return publish(timeline, await commitOf(timeline, manifest, { generation: 1, epoch: 0, time }, signal), signal);
}

async function copyThrough(
  { encoder }: Needs,
  contents: Contents,
  source: Manifest,
  through: Horizon,
  target: Timeline,
  signal?: AbortSignal,
): Promise<{ manifest: Manifest; isWhole: boolean }> {
  const { rev, batch } = through;
  const pages = source.pages.filter((page) => page.through <= rev);
  const files: ChangeFile[] = [];
  for await (const file of contents.files(source, { after: pages.at(-1)?.through ?? 0, through: rev, signal })) {
    if (file.through <= rev) files.push(file);
  }
  const snapshots = source.snapshots.filter((snapshot) => snapshot.rev < rev);
  const lost = source.lost
    .filter(({ after }) => after < rev)
    .map(({ after, through: end }) => ({ after, through: Math.min(end, rev) }));
  // The earlier timeline may have purged values that are current here. This empty range calls for a snapshot of etcd.
  lost.push({ after: rev, through: rev });
  const whole: Manifest = {
    horizon: source.horizon,
    through,
    pages,
    files,
    snapshots,
    lost,
    requests: source.requests,
  };

  const { bucket, folder, name: from } = contents.timeline;
  const names: string[] = [];
  for await (const name of contents.names(whole, signal)) names.push(name);
  // A file that is missing here stays missing. Readers report it, and it must not stop new history from being shipped.
  const copied = await pLimit(COPIES_AT_ONCE).map(names, (name) =>
    bucket.copy(folder + name, target.folder + name, signal),
  );

  const last = await fileAcross(contents, source, rev, signal);
  const span = { after: last?.after ?? 0, through: rev, batch };
  const rest =
    last && (await encoder.run('rewrite', target, { files: [last], span, effort: 'thorough', from }, signal));
  return { manifest: { ...whole, files: [...files, ...unlessEmpty(rest)] }, isWhole: copied.every(Boolean) };
}
