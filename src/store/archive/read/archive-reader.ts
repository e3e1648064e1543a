import { writeFile } from 'node:fs/promises';
import { type AnnalsError, hasCode } from '../../../errors/index.ts';
import type { StoredRecord } from '../../core/codec/envelope.ts';
import type { ArchiveCommit, ArchiveLink } from '../../journal/format/archive-link.ts';
import type { Revision, RevisionRange } from '../../journal/format/revision.ts';
import { type Horizon, pastRetention } from '../../journal/format/state.ts';
import type {
  ArchivedFile,
  ArchivedHistory,
  ArchiveQuery,
  RequestBlock,
  StateQuery,
} from '../../journal/read/archived.ts';
import { JournalChanged } from '../../journal/read/journal-store.ts';
import type { ReadParts } from '../../journal/read/parts.ts';
import { archiveUnavailable } from '../buckets/bucket.ts';
import type { Buckets } from '../files/buckets.ts';
import { checkOwner, latestCommit } from '../files/commits.ts';
import type { Contents } from '../files/contents.ts';
import { excerptOf, groupsWith } from '../files/excerpt.ts';
import type { Manifest } from '../files/manifest.ts';
import { requestsOf } from '../files/requests.ts';
import { readChanges } from './changes.ts';
import { firstPast, pointAt } from './points.ts';
import { readState } from './state.ts';

type Needs = Pick<ReadParts, 'journalStore'>;

/** The archive's last commit is older than the one that etcd knows. */
export function lacksNewestFiles(location: string): AnnalsError {
  return archiveUnavailable(
    location,
    'lacks its newest files, as an old or partial copy would. Put them back. If they are lost, and ' +
      '`annals verify --repair` cannot do without them, run `annals archive abandon` and set the archive again.',
  );
}

/** Reads the archive for the journal's readers, and works out why when a file is not as the manifest says. */
export class ArchiveReader implements ArchivedHistory {
  readonly #parts: Needs;
  readonly #buckets: Buckets;
  /** A later commit that is read in place of the one whose id is `replaces`. */
  #standIn: { replaces: string; commit: ArchiveCommit } | undefined;

  constructor(parts: Needs, buckets: Buckets) {
    this.#parts = parts;
    this.#buckets = buckets;
  }

  read(link: ArchiveLink, query: ArchiveQuery): AsyncGenerator<Revision[]> {
    return this.#stream(link, query.after, query.signal, (...opened) => readChanges(...opened, query));
  }

  recordsAt(link: ArchiveLink, rev: number, query: StateQuery): AsyncGenerator<StoredRecord[]> {
    return this.#stream(link, rev, query.signal, (...opened) => readState(...opened, rev, query));
  }

  changeFiles(
    link: ArchiveLink,
    range: RevisionRange,
    signal?: AbortSignal,
    isWanted?: (page: Pick<ArchivedFile, 'times'>) => boolean,
  ): AsyncGenerator<ArchivedFile> {
    const commit = this.#commitOf(link, range.after);
    const explain = (error: unknown): Promise<never> => this.#explain(error, link, commit, signal);
    return this.#stream(link, range.after, signal, async function* (contents, manifest) {
      const files = contents.files(manifest, { ...range, signal }, isWanted);
      for await (const { after, through, lastClock, times, changes } of files) {
        const copyTo: ArchivedFile['copyTo'] = async (path, labels) => {
          const table = await contents.rows(changes, signal);
          const groups = groupsWith(table, labels);
          if (groups.length > 0) await writeFile(path, excerptOf(table, groups, signal), { signal });
          return groups.length > 0;
        };
        const name = contents.timeline.folder + changes.name;
        yield { name, after, through, lastClock, times, copyTo: (...given) => copyTo(...given).catch(explain) };
      }
    });
  }

  requestFiles(link: ArchiveLink, signal?: AbortSignal): AsyncGenerator<{ from: number; stored: number }> {
    return this.#stream(link, Infinity, signal, async function* (contents, manifest) {
      yield* await contents.requestFiles(manifest, signal);
    });
  }

  requestBlocks(
    link: ArchiveLink,
    { from, to, storedAfter = 0 }: { from: number; to: number; storedAfter?: number },
    signal?: AbortSignal,
  ): AsyncGenerator<RequestBlock[]> {
    const explain = (error: unknown): Promise<never> =>
      this.#explain(error, link, this.#commitOf(link, Infinity), signal);
    return this.#stream(link, Infinity, signal, async function* (contents, manifest) {
      for (const file of await contents.requestFiles(manifest, signal)) {
        if (file.from > to || file.to < from || file.stored <= storedAfter) continue;
        const table = await contents.requests(file, signal);
        yield table.groups.map((group): RequestBlock => ({
          id: `${file.name} ${group.index}`,
          from: file.from,
          to: file.to,
          mayHold: (subject) => subject >= group.firstSubject && subject <= group.lastSubject,
          load: () => table.fetch(group, signal).then(requestsOf, explain),
        }));
      }
    });
  }

  async pointAt(link: ArchiveLink, rev: number, signal?: AbortSignal): Promise<Horizon> {
    const commit = this.#commitOf(link, rev);
    const work = async (): Promise<Horizon> => pointAt(...(await this.#open(link, commit, signal)), rev, signal);
    return work().catch((error: unknown) => this.#explain(error, link, commit, signal));
  }

  async firstPast(link: ArchiveLink, time: number, signal?: AbortSignal): Promise<number | undefined> {
    const commit = this.#commitOf(link, Infinity);
    if (time < commit.horizon.clock) throw pastRetention(new Date(time), commit.horizon);
    const work = async (): Promise<number | undefined> =>
      firstPast(...(await this.#open(link, commit, signal)), time, signal);
    return work().catch((error: unknown) => this.#explain(error, link, commit, signal));
  }

  async *#stream<T>(
    link: ArchiveLink,
    oldest: number,
    signal: AbortSignal | undefined,
    read: (contents: Contents, manifest: Manifest) => AsyncIterable<T>,
  ): AsyncGenerator<T> {
    const commit = this.#commitOf(link, oldest);
    try {
      yield* read(...(await this.#open(link, commit, signal)));
    } catch (error) {
      await this.#explain(error, link, commit, signal);
    }
  }

  /** The commit to read from. `oldest` is the first revision that the reader needs. */
  #commitOf({ current }: ArchiveLink, oldest: number): ArchiveCommit {
    const commit = this.#standIn?.replaces === current.id ? this.#standIn.commit : current;
    if (oldest < commit.horizon.rev) throw pastRetention(oldest, commit.horizon);
    return commit;
  }

  async #open(link: ArchiveLink, commit: ArchiveCommit, signal?: AbortSignal): Promise<[Contents, Manifest]> {
    const contents = await this.#buckets.contentsOf(link.location, commit.timeline);
    return [contents, await contents.manifest(commit.manifest, signal)];
  }

  /** A file that is missing may have been replaced, or the location may be the wrong one. Only then is it damage. */
  async #explain(error: unknown, link: ArchiveLink, read: ArchiveCommit, signal?: AbortSignal): Promise<never> {
    if (!hasCode(error, 'CORRUPT')) throw error;
    const { timeline } = await this.#buckets.contentsOf(link.location, read.timeline);
    await checkOwner(timeline.bucket, link, signal);
    // The archive is asked before etcd, so a later commit that etcd does not know is no mere race with the shipper.
    const latest = await latestCommit(timeline, signal);
    const { archive } = await this.#parts.journalStore.view(signal);
    if (archive?.current.id !== link.current.id || archive.location !== link.location) throw new JournalChanged();
    if (!latest || latest.generation < link.current.generation) throw lacksNewestFiles(link.location);
    if (latest.generation <= read.generation) throw error;
    // etcd was restored from a backup, and the files that it names are gone. Their successors serve as well: readers
    // come here only for revisions from before the backup, which both timelines share.
    this.#standIn = { replaces: link.current.id, commit: latest };
    throw new JournalChanged();
  }
}
