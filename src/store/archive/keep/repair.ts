import type { ArchiveLink } from '../../journal/format/archive-link.ts';
import type { JournalGap } from '../../journal/format/gap.ts';
import { emptyRevision, type RevisionRange } from '../../journal/format/revision.ts';
import { packSegment } from '../../journal/format/segment.ts';
import type { Horizon } from '../../journal/format/state.ts';
import { JournalChanged } from '../../journal/read/journal-store.ts';
import type { EditOptions } from '../../journal/seal/editor.ts';
import type { Bucket } from '../buckets/bucket.ts';
import type { Shipment } from '../encode/jobs.ts';
import { generationOf, publish } from '../files/commits.ts';
import type { ChangeFile, Manifest, Page, Snapshot } from '../files/manifest.ts';
import { Timeline } from '../files/timeline.ts';
import type { Damage } from './check.ts';
import type { ManifestEdit, OpenArchive } from './committer.ts';
import { replaceFiles, withSnapshot } from './edit.ts';
import type { ArchiveParts } from './parts.ts';
import { keepRequestFiles } from './requests.ts';
import { gather, registryFacts } from './ship.ts';
import { writeSnapshot } from './snapshot.ts';

/** One repair: the edit, and what it did in a sentence. */
type Repair = [edit: ManifestEdit, done: string];

/** Makes the archive readable again without a bad file, and says what that took. Undefined if nothing can. */
export async function repairFile(
  parts: ArchiveParts,
  damage: Damage,
  options: EditOptions,
): Promise<string | undefined> {
  if (damage.kind === 'list') return undefined;
  return parts.committer.run(options, async (archive) => {
    const names = new Set<string>();
    for await (const name of archive.contents.names({ ...archive.manifest, snapshots: [] }, options.signal))
      names.add(archive.contents.timeline.folder + name);
    const isInUse =
      damage.kind === 'snapshot'
        ? archive.manifest.snapshots.some(({ list }) => list.name === damage.snapshot.list.name)
        : names.has(damage.name);
    if (!isInUse) return undefined;
    const [edit, done] = await planRepair(parts, archive, damage, options.signal);
    await parts.committer.commit(archive, edit, options);
    return done;
  });
}

async function planRepair(
  parts: ArchiveParts,
  archive: OpenArchive,
  damage: Damage,
  signal?: AbortSignal,
): Promise<Repair> {
  switch (damage.kind) {
    case 'changes':
      return replaceChanges(parts, archive, damage.file, signal);
    case 'snapshot':
      return dropSnapshot(archive, damage.snapshot);
    case 'filter':
      return rebuildFilter(parts, archive, damage.page, signal);
    case 'requests': {
      const { name, from, to } = damage.file;
      const [start, end] = [from, to].map((time) => new Date(time).toISOString());
      return [
        (manifest) => keepRequestFiles(archive.contents, manifest, (file) => file.name !== name, signal),
        `Removed a damaged file of requests. Changes from ${start} to ${end} may lack their users, until that audit log is imported again.`,
      ];
    }
    default:
      return [(manifest) => ({ ...manifest, checkpoint: undefined }), "Replaced the archive's copy of the notes."];
  }
}

/** Ships again what etcd still holds of a file's history, and puts a gap in the place of the rest. */
async function replaceChanges(
  parts: ArchiveParts,
  archive: OpenArchive,
  file: ChangeFile,
  signal?: AbortSignal,
): Promise<Repair> {
  const { contents } = archive;
  const view = await parts.journalStore.view(signal);
  const { horizon } = view.state;
  const registry = await registryFacts(parts, archive, signal);
  const others: ChangeFile[] = [];
  const lost: RevisionRange[] = [];
  const ship = async (shipment: Shipment): Promise<void> => {
    const shipped = await parts.encoder.run('ship', contents.timeline, { ...shipment, registry }, signal);
    others.push({ ...shipped.file, isFull: file.isFull });
    lost.push(...shipped.lost);
  };
  const end = { rev: file.through, batch: file.batch, clock: file.lastClock };
  const lostThrough = horizon.rev < file.through ? horizon : end;
  if (lostThrough.rev > file.after) await ship(await gapShipment(parts, file, lostThrough));
  for (let after = Math.max(file.after, lostThrough.rev); after < file.through; after = others.at(-1)!.through) {
    const shipment = await gather(parts, view, { after, through: file.through }, signal);
    await ship(
      shipment.end.rev < file.through ? shipment : { ...shipment, span: { after, through: end.rev, batch: end.batch } },
    );
  }
  const edit = async (manifest: Manifest): Promise<Manifest> => ({
    ...(await replaceFiles(contents, manifest, { range: file, expected: [file], others }, signal)),
    lost: [...manifest.lost, ...lost],
  });
  const outcome =
    lostThrough.rev > file.after
      ? `by a gap: the history of revisions ${file.after + 1} to ${lostThrough.rev} is lost`
      : 'by shipping its history from etcd again';
  return [edit, `Replaced the archive's file ${file.changes.name} ${outcome}.`];
}

async function gapShipment(
  { settings }: ArchiveParts,
  file: ChangeFile,
  { rev, batch, clock }: Horizon,
): Promise<Shipment> {
  const span = { after: file.after, through: rev, batch };
  const time = new Date(clock).toISOString();
  const gap: JournalGap = {
    kind: 'damage',
    paths: [''],
    from: new Date(Math.min(file.firstClock, clock)).toISOString(),
    to: time,
    reason: `the archive's file of revisions ${file.after + 1} to ${rev} was damaged`,
    actor: settings.actor,
    lost: true,
  };
  const segment = await packSegment(span, [{ ...emptyRevision({ rev, batch }), time, clock, gaps: [gap] }]);
  return { span, segments: [segment], chunks: new Map() };
}

/** The snapshot before it serves in its place. Only the one at the horizon has none before it. */
function dropSnapshot({ manifest: { horizon } }: OpenArchive, { rev }: Snapshot): Repair {
  const isFirst = rev === horizon.rev;
  const edit = (manifest: Manifest): Manifest => ({
    ...manifest,
    snapshots: manifest.snapshots.filter((snapshot) => snapshot.rev !== rev),
    lost: isFirst ? [{ after: 0, through: rev }, ...manifest.lost] : manifest.lost,
  });
  const outcome = isFirst
    ? 'Changes can still be listed, but no state before the next snapshot can be read'
    : 'It held no history';
  return [edit, `Removed the archive's snapshot at revision ${rev}. ${outcome}.`];
}

async function rebuildFilter(
  { encoder }: ArchiveParts,
  { contents, manifest: basis }: OpenArchive,
  damaged: Page,
  signal?: AbortSignal,
): Promise<Repair> {
  // An earlier repair may have replaced some of the page's files.
  const page = basis.pages.find(({ filter }) => filter.name === damaged.filter.name)!;
  const filter = await encoder.run(
    'filter',
    contents.timeline,
    { files: await contents.filesOf(page, signal) },
    signal,
  );
  const edit = (manifest: Manifest): Manifest => {
    if (!manifest.pages.some((other) => other.filter.name === page.filter.name)) throw new JournalChanged();
    return {
      ...manifest,
      pages: manifest.pages.map((other) => (other.filter.name === page.filter.name ? { ...other, filter } : other)),
    };
  };
  return [edit, `Rebuilt the archive's index ${page.filter.name}.`];
}

/** Writes the archive's copy of the last commit again from etcd's, in place of one that is missing or damaged. */
export async function restoreCommit(bucket: Bucket, { current }: ArchiveLink, signal?: AbortSignal): Promise<void> {
  const timeline = new Timeline(bucket, current.timeline);
  for await (const { name } of bucket.list(timeline.folder, signal)) {
    if (generationOf(name) === current.generation) await bucket.delete(name, signal);
  }
  await publish(timeline, current, signal);
}

/** Takes a snapshot of etcd's state where the archive ends, so that later states no longer depend on earlier files. */
export function snapshotAtEnd(parts: ArchiveParts, options: EditOptions): Promise<void> {
  return parts.committer.run(options, async (archive) => {
    const snapshot = await writeSnapshot(parts, archive, archive.manifest.through, options.signal);
    if (snapshot) await parts.committer.commit(archive, (manifest) => withSnapshot(manifest, snapshot), options);
  });
}
