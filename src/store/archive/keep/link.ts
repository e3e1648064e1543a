import { randomUUID } from 'node:crypto';
import { retry } from '../../../async/index.ts';
import { AnnalsError, hasCode } from '../../../errors/index.ts';
import { ARCHIVE_FORMAT, type RegistryFormat } from '../../core/catalog/format.ts';
import { EtcdAdmin } from '../../core/etcd/admin.ts';
import { jsonBytes } from '../../core/etcd/types.ts';
import type { ArchiveLink, FileRef } from '../../journal/format/archive-link.ts';
import { isInFuture } from '../../journal/read/dating.ts';
import { JournalChanged, type JournalView } from '../../journal/read/journal-store.ts';
import { unfinishedDrop } from '../../journal/read/segment-index.ts';
import { unfinishedDropIn } from '../../journal/retain/unfinished-drop.ts';
import { noArchive } from '../../journal/retain/upkeep.ts';
import { parseLocation } from '../buckets/open.ts';
import { type ArchiveOwner, claimLocation, latestCommit, newTimelineName, readOwner } from '../files/commits.ts';
import { ALL_REVISIONS } from '../files/contents.ts';
import { emptyManifest } from '../files/manifest.ts';
import { Timeline } from '../files/timeline.ts';
import { firstCommit } from './new-timeline.ts';
import type { ArchiveParts } from './parts.ts';

type Needs = Pick<
  ArchiveParts,
  'settings' | 'etcd' | 'layout' | 'catalog' | 'clock' | 'journalStore' | 'editor' | 'buckets'
>;

/** Gives the registry an archive, or points it to the place that its archive was moved to. */
export async function linkArchive(parts: Needs, text: string, signal?: AbortSignal): Promise<void> {
  const { layout, catalog, journalStore, editor } = parts;
  const location = parseLocation(text);
  await catalog.refresh();
  if (!catalog.format) {
    // The refusal comes before anything is written, because it advises a recovery, which needs an empty prefix.
    const bucket = await parts.buckets.open(location);
    await bucket.prepare(signal);
    const owner = await readOwner(bucket, signal);
    // Another process may have started this registry and claimed the location meanwhile.
    await catalog.refresh();
    if (owner && !catalog.format) throw ownedByAnother(location, owner);
  }
  await catalog.admit();
  const tryToLink = async (): Promise<void> => {
    const view = await journalStore.view(signal);
    if (view.archive?.location === location) return;
    const { check } = catalog;
    const link = await (view.archive
      ? movedLink(parts, view.archive, location, signal)
      : newLink(parts, view, location, signal));
    const format: RegistryFormat = { ...catalog.format!, version: ARCHIVE_FORMAT };
    const also = [
      { put: layout.format, value: jsonBytes(format) },
      { put: layout.archive, value: jsonBytes(link) },
    ];
    // Rewriting the journal's state makes a trim that is under way look again. Release 0.1.0 then sees the new format.
    await editor.edit(({ state, archiveRev }) => {
      if (state.horizon.rev !== view.state.horizon.rev || archiveRev !== view.archiveRev) throw new JournalChanged();
      return { also, checks: [{ key: layout.archive, is: 'rev', value: archiveRev }] };
    }, check);
  };
  const when = (error: unknown, failures: number): boolean =>
    (error instanceof JournalChanged || hasCode(error, 'FENCED')) && failures < 20;
  await retry(tryToLink, { when, signal });
  await catalog.refresh();
}

function ownedByAnother(location: string, { prefix }: ArchiveOwner): AnnalsError {
  return new AnnalsError(
    'REFUSED',
    `${location} holds the archive of another registry, whose prefix is ${prefix}. Choose another location. ` +
      'To rebuild that registry, run `annals archive recover` on an empty prefix.',
  );
}

async function newLink(parts: Needs, view: JournalView, location: string, signal?: AbortSignal): Promise<ArchiveLink> {
  const { etcd, layout, catalog, clock, buckets } = parts;
  if (await unfinishedDropIn(parts, view, signal)) throw unfinishedDrop();
  if (clock.isConfirmed && isInFuture(view.state.clock, clock)) {
    const message =
      'Some history is dated in the future, and archived files never change. Run `annals verify --repair` first.';
    throw new AnnalsError('REFUSED', message);
  }
  const { id: registry } = catalog.format!;
  if (registry === undefined) {
    // The id is stored first, so that a second try knows the location that the first one claimed.
    const success = [{ put: layout.format, value: jsonBytes({ ...catalog.format, id: randomUUID() }) }];
    await etcd.txn({ checks: [catalog.check], success }, { signal });
    throw new JournalChanged();
  }
  const bucket = await buckets.open(location);
  const owner = await claimLocation(bucket, { registry, prefix: layout.prefix }, signal);
  if (owner.registry !== registry) throw ownedByAnother(location, owner);
  const timeline = new Timeline(bucket, newTimelineName(clock.iso()));
  return {
    location,
    registry,
    current: await firstCommit(timeline, emptyManifest(view.state.horizon), clock.iso(), signal),
  };
}

async function movedLink(
  { buckets }: Needs,
  link: ArchiveLink,
  location: string,
  signal?: AbortSignal,
): Promise<ArchiveLink> {
  const refused = (why: string): AnnalsError =>
    new AnnalsError(
      'REFUSED',
      `The registry's archive is at ${link.location}, and ${location} ${why}. To move the archive, copy all its files ` +
        'there, and set it again. To start an empty one, run `annals archive abandon` first.',
    );
  const contents = await buckets.contentsOf(location, link.current.timeline);
  const { bucket, folder } = contents.timeline;
  const owner = await readOwner(bucket, signal).catch((error: unknown) => {
    throw hasCode(error, 'ARCHIVE_UNAVAILABLE') ? refused('does not exist or cannot be read') : error;
  });
  if (owner?.registry !== link.registry) throw refused('holds no copy of it');
  const latest = await latestCommit(contents.timeline, signal);
  // A commit that was cut short counts if the copy has it, and is otherwise dropped.
  if (!latest || (latest.id !== link.current.id && latest.id !== link.pending?.id))
    throw refused('lacks its newest files');
  const sizes = new Map<string, number>();
  for await (const { name, bytes } of bucket.list(folder, signal)) sizes.set(name, bytes);
  const manifest = await contents.manifest(latest.manifest, signal);
  for await (const name of contents.names(manifest, signal)) {
    if (!sizes.has(folder + name)) throw refused(`lacks the file ${folder}${name}`);
  }
  // A copy that was cut short leaves a file with the right name and too few bytes.
  const checkSizes = (files: readonly Pick<FileRef, 'name' | 'bytes'>[]): void => {
    const short = files.find(({ name, bytes }) => sizes.get(folder + name) !== bytes);
    if (short) throw refused(`has only a part of the file ${folder}${short.name}`);
  };
  checkSizes([
    ...manifest.pages.map(({ filter }) => filter),
    ...(manifest.checkpoint ? [manifest.checkpoint.keys] : []),
  ]);
  for await (const file of contents.files(manifest, { ...ALL_REVISIONS, signal }))
    checkSizes([file.changes, file.revisions]);
  for (const snapshot of manifest.snapshots) checkSizes(await contents.tablesOf(snapshot, signal));
  checkSizes(await contents.requestFiles(manifest, signal));
  return { location, registry: link.registry, current: latest };
}

/** Makes the registry forget its archive, whose files stay as they are. This works in a full etcd too. */
export async function unlinkArchive(parts: Needs, signal?: AbortSignal): Promise<void> {
  const { etcd, layout, catalog, journalStore } = parts;
  if (!(await journalStore.view(signal)).archive) throw noArchive();
  await new EtcdAdmin(parts, signal).deleteRanges([{ start: layout.archive, end: `${layout.archive}\0` }]);
  // Rewriting the format tells other processes, whose messages would otherwise go on naming the archive.
  const success = [{ put: layout.format, value: jsonBytes(catalog.format) }];
  await etcd.txn({ checks: [catalog.check], success }, { signal }).catch((error: unknown) => {
    if (!hasCode(error, 'NO_SPACE')) throw error;
  });
  await catalog.refresh();
}
