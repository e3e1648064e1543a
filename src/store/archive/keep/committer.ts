import { AnnalsError, hasCode } from '../../../errors/index.ts';
import { parseBookkeeping } from '../../core/catalog/format.ts';
import { type Check, holds, jsonBytes } from '../../core/etcd/types.ts';
import type { ArchiveCommit, ArchiveLink } from '../../journal/format/archive-link.ts';
import { JournalChanged, retryIfJournalChanges } from '../../journal/read/journal-store.ts';
import { noArchive } from '../../journal/retain/upkeep.ts';
import type { EditOptions } from '../../journal/seal/editor.ts';
import type { JournalParts } from '../../journal/seal/parts.ts';
import type { Encoder } from '../encode/encoder.ts';
import type { Buckets } from '../files/buckets.ts';
import { checkOwner, commitOf, isOfCopy, latestCommit, newId, newTimelineName, publish } from '../files/commits.ts';
import type { Contents } from '../files/contents.ts';
import type { Manifest } from '../files/manifest.ts';
import { lacksNewestFiles } from '../read/archive-reader.ts';
import { startTimeline } from './new-timeline.ts';

type Needs = Pick<JournalParts, 'etcd' | 'layout' | 'clock' | 'logger' | 'journalStore' | 'ownCommits'> & {
  buckets: Buckets;
  encoder: Encoder;
};

/** How often one piece of work blames a failed upload on a sweep. After that, the archive itself is at fault. */
const MOST_LOST_UPLOADS = 3;

/** The link, and the revision at which it was written. */
interface StoredLink {
  link: ArchiveLink;
  rev: number;
}

/** The archive at one commit, on which etcd and the archive agree. */
export interface OpenArchive extends StoredLink {
  contents: Contents;
  manifest: Manifest;
  /** The prefix that the registry had when the archive was set. */
  cluster: string;
}

/** Makes a manifest from the latest one. It throws `JournalChanged` if its premise no longer holds. */
export type ManifestEdit = (manifest: Manifest) => Manifest | Promise<Manifest>;

/**
 * Changes the archive. Files are uploaded first. A commit is then decided in etcd by compare-and-set, copied to the
 * archive, and only then made current. So any process may make one, and any process can finish one that was cut short.
 * A commit in the archive that etcd did not decide proves that etcd was restored from a backup.
 */
export class Committer {
  readonly #parts: Needs;

  constructor(parts: Needs) {
    this.#parts = parts;
  }

  /** Runs `work` on the archive as it is, and again if another process got in its way. */
  run<T>(options: EditOptions, work: (archive: OpenArchive) => Promise<T>): Promise<T> {
    let lostUploads = 0;
    return retryIfJournalChanges(async () => {
      const { link } = await this.#read(options.signal);
      try {
        return await work(await this.#open(options));
      } catch (error) {
        // Another process may have deleted a file that this one was reading, or one that it had half written.
        const maySweepExplain =
          hasCode(error, 'CORRUPT') || (hasCode(error, 'ARCHIVE_UNAVAILABLE') && lostUploads++ < MOST_LOST_UPLOADS);
        const isVoid = maySweepExplain && !isSameEpoch(link, (await this.#read(options.signal)).link);
        throw isVoid ? new JournalChanged() : error;
      }
    });
  }

  /** Finishes whatever an earlier process left undone, and gives the archive as it then is. */
  async #open(options: EditOptions): Promise<OpenArchive> {
    const { buckets, clock, logger } = this.#parts;
    const { signal } = options;
    for (;;) {
      const stored = await this.#read(signal);
      const { link } = stored;
      const { location, current, pending } = link;
      const newName = (): string => newTimelineName(clock.iso(), isOfCopy(link.nextTimeline ?? current.timeline));
      const contents = await buckets.contentsOf(location, current.timeline);
      const { timeline } = contents;
      const { prefix: cluster } = await checkOwner(timeline.bucket, link, signal);
      const latest = await latestCommit(timeline, signal);
      if ((await this.#read(signal)).rev !== stored.rev) continue;
      if (!latest || latest.generation < current.generation) throw lacksNewestFiles(location);

      if (link.nextTimeline !== undefined) {
        const first = await startTimeline(this.#parts, link, { contents, latest }, signal);
        // A timeline that has gone past its first commit was continued by another etcd, whose backup this one is.
        const next = first.generation === 1 ? { current: first, nextTimeline: undefined } : { nextTimeline: newName() };
        await this.#write(stored, { ...link, ...next }, options);
      } else if (latest.id !== current.id && latest.id !== pending?.id) {
        const nextTimeline = newName();
        const message =
          'The archive is ahead of etcd, as after a restore from a backup. Archiving goes on in a new timeline';
        logger.warn({ location, earlier: current.timeline, timeline: nextTimeline }, message);
        await this.#write(stored, { ...link, pending: undefined, nextTimeline }, options);
      } else if (pending) {
        await publish(timeline, pending, signal);
        // A free number proves nothing, because a copy of this registry may have used it and swept it away since.
        const isOurs = (await latestCommit(timeline, signal))?.id === pending.id;
        if (isOurs) await this.#write(stored, { ...link, current: pending, pending: undefined }, options);
      } else {
        try {
          return { ...stored, contents, cluster, manifest: await contents.manifest(current.manifest, signal) };
        } catch (error) {
          if ((await this.#read(signal)).rev === stored.rev) throw error;
        }
      }
    }
  }

  /** Commits work that began with the archive as `basis` has it. With `endsEpoch`, all other such work is void. */
  async commit(basis: OpenArchive, edit: ManifestEdit, options: EditOptions & { endsEpoch?: boolean }): Promise<void> {
    const { timeline, epoch } = basis.link.current;
    for (let archive = basis; ; archive = await this.#open(options)) {
      const { link, contents } = archive;
      const { current } = link;
      if (!isSameEpoch(link, basis.link)) throw new JournalChanged();
      const manifest = await edit(archive.manifest);
      const facts = {
        generation: current.generation + 1,
        epoch: epoch + (options.endsEpoch ? 1 : 0),
        time: this.#parts.clock.iso(),
      };
      const pending: ArchiveCommit =
        manifest === archive.manifest
          ? { ...current, ...facts, id: newId() }
          : await commitOf(contents.timeline, manifest, facts, options.signal);
      if (await this.#write(archive, { ...link, pending }, options)) break;
    }
    if ((await this.#open(options)).link.current.timeline !== timeline) throw new JournalChanged();
  }

  async #read(signal: AbortSignal | undefined): Promise<StoredLink> {
    const { etcd, layout } = this.#parts;
    const [kv] = (await etcd.range({ get: layout.archive }, { signal })).kvs;
    if (!kv) throw noArchive();
    return { link: parseBookkeeping<ArchiveLink>(kv), rev: kv.rev };
  }

  /** False if the link has changed since it was read. */
  async #write({ rev }: StoredLink, link: ArchiveLink, { fence, signal }: EditOptions): Promise<boolean> {
    const { etcd, layout, ownCommits } = this.#parts;
    const checks: Check[] = [{ key: layout.archive, is: 'rev', value: rev }, ...(fence ? [fence] : [])];
    const success = [{ put: layout.archive, value: jsonBytes(link) }];
    const reply = await etcd.txn({ checks, success, failure: fence && [{ get: fence.key }] }, { signal });
    if (reply.succeeded) ownCommits.add(reply.rev);
    else if (fence && !holds(fence, reply.results[0]!.kvs[0])) {
      throw new AnnalsError('FENCED', 'The archive was not changed: the leadership that asked for it has ended.');
    }
    return reply.succeeded;
  }
}

/** Whether files that were uploaded under one link may be committed under the other. A moved archive lacks them. */
export function isSameEpoch(a: ArchiveLink, b: ArchiveLink): boolean {
  return a.location === b.location && a.current.timeline === b.current.timeline && a.current.epoch === b.current.epoch;
}
