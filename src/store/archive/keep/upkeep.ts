import pLimit from 'p-limit';
import { abortable } from '../../../async/index.ts';
import { hasCode } from '../../../errors/index.ts';
import type { ArchiveLink } from '../../journal/format/archive-link.ts';
import type { ChangeFilter } from '../../journal/read/archived.ts';
import { cutForAge } from '../../journal/retain/age.ts';
import { readRetention, SLACK } from '../../journal/retain/retention.ts';
import type { ArchivePurge, ArchiveUpkeep, PathLinks, RoundOptions } from '../../journal/retain/upkeep.ts';
import type { EditOptions } from '../../journal/seal/editor.ts';
import type { JournalParts } from '../../journal/seal/parts.ts';
import { Encoder } from '../encode/encoder.ts';
import type { Buckets } from '../files/buckets.ts';
import { TIMELINES } from '../files/timeline.ts';
import { lacksNewestFiles } from '../read/archive-reader.ts';
import { standingOf } from './check.ts';
import { Committer, isSameEpoch, type OpenArchive } from './committer.ts';
import { cutForArchiveBytes, dropThrough } from './drop.ts';
import { linkArchive, unlinkArchive } from './link.ts';
import { mergeNext, pageNext } from './merge.ts';
import type { ArchiveParts } from './parts.ts';
import { linksIn, purgeTables } from './purge.ts';
import { shipRequests } from './requests.ts';
import { shipNext } from './ship.ts';
import { snapshotNext } from './snapshot.ts';
import { sweepArchive } from './sweep.ts';

/** The shipper sweeps this often, and deletes only what it found unused the time before. Other readers get that long. */
const SWEEP_EVERY_MS = 600_000;

/** Everything that changes the archive. Each step is one commit, so the work can be cut short anywhere. */
export class Upkeep implements ArchiveUpkeep {
  readonly parts: ArchiveParts;
  readonly #inTurn = pLimit(1);
  #swept = { at: -Infinity, unused: new Set<string>() };

  constructor(journal: JournalParts, buckets: Buckets) {
    const base = { ...journal, buckets, encoder: new Encoder(buckets.timeout) };
    this.parts = { ...base, committer: new Committer(base) };
  }

  link(location: string, signal?: AbortSignal): Promise<void> {
    return linkArchive(this.parts, location, signal);
  }

  unlink(signal?: AbortSignal): Promise<void> {
    return unlinkArchive(this.parts, signal);
  }

  async check(link: ArchiveLink, signal?: AbortSignal): Promise<void> {
    const bucket = await this.parts.buckets.open(link.location);
    if ((await standingOf(bucket, link, signal)) === 'behind') throw lacksNewestFiles(link.location);
  }

  /** Rounds take turns. Two at once would each write every file, and only one of each pair could be committed. */
  round(options: RoundOptions): Promise<void> {
    return abortable(
      this.#inTurn(() => this.#round(options)),
      options.signal,
    );
  }

  async #round(options: RoundOptions): Promise<void> {
    const { isAskedFor, onProgress, signal } = options;
    const { archive: before } = await this.parts.journalStore.view(signal);
    await this.#ship(options);
    while (await this.parts.committer.run(options, (archive) => shipRequests(this.parts, archive, options)));
    onProgress?.({ step: 'merging' });
    await this.#tidy(isAskedFor, options);
    onProgress?.({ step: 'trimming' });
    await this.#retain(options);
    // If a purge overtook this round, the round's void uploads may hold purged values, and must go at once.
    const { archive: after } = await this.parts.journalStore.view(signal);
    await this.#sweep(isAskedFor || !(before && after && isSameEpoch(before, after)), options);
  }

  async shipSealed(options: EditOptions): Promise<void> {
    await this.#shipThrough((await this.parts.journalStore.view(options.signal)).sealed.rev, options);
  }

  async dropThrough(rev: number, options: EditOptions): Promise<void> {
    await this.#ship(options);
    await this.parts.committer.run(options, (archive) => dropThrough(this.parts, archive, rev, options));
    await this.#sweep(true, options);
  }

  linksIn(filter: ChangeFilter, options: EditOptions): Promise<PathLinks> {
    return this.parts.committer.run(options, (archive) => linksIn(archive, filter, options.signal));
  }

  purge(plan: ArchivePurge): Promise<void> {
    return purgeTables(this.parts, plan);
  }

  async finishPurge(dryRun: boolean, options: EditOptions): Promise<string[]> {
    if (!dryRun) {
      // The purge's gap is shipped at once, so that a recovery shows it too.
      await this.#ship(options);
      await this.#sweep(true, options);
    }
    const { bucket, name } = await this.parts.committer.run(options, async ({ contents }) => contents.timeline);
    const others = (await bucket.folders(TIMELINES, options.signal)).filter((other) => other !== name).sort();
    return [
      ...(await bucket.beyondReach(options.signal)),
      ...others.map(
        (other) => `the archive's other timeline, until you delete ${bucket.location}/${TIMELINES}${other}`,
      ),
      `copies and backups of the archive at ${bucket.location}`,
    ];
  }

  close(): void {
    this.parts.encoder.close();
  }

  /** Seals and ships everything up to now. */
  async #ship(options: EditOptions & Pick<RoundOptions, 'onProgress'>): Promise<void> {
    const { rev } = await this.parts.journalStore.now(options.signal);
    await this.parts.sealThrough(rev, options.signal);
    await this.#shipThrough(rev, options);
  }

  async #shipThrough(target: number, options: EditOptions & Pick<RoundOptions, 'onProgress'>): Promise<void> {
    const { journalStore, committer } = this.parts;
    const { signal, onProgress } = options;
    const { index, archive } = await journalStore.view(signal);
    const total = index.totals({ after: archive?.current.through.rev }).changes;
    for (
      let reached = archive?.current.through.rev ?? 0, isFirst = true;
      isFirst || reached < target;
      isFirst = false
    ) {
      onProgress?.({ step: 'shipping', done: total - index.totals({ after: reached }).changes, total });
      // A damaged file must not keep new history from being shipped. The round reports it afterwards.
      await this.#tidy(false, options).catch((error: unknown) => {
        if (!hasCode(error, 'CORRUPT')) throw error;
      });
      reached = await committer.run(options, (opened) => shipNext(this.parts, opened, options));
    }
    onProgress?.({ step: 'shipping', done: total, total });
  }

  async #tidy(isThorough: boolean, options: EditOptions): Promise<void> {
    const { parts } = this;
    const step = async (archive: OpenArchive): Promise<boolean> =>
      (await snapshotNext(parts, archive, options)) ||
      (await mergeNext(parts, archive, isThorough, options)) ||
      pageNext(parts, archive, options);
    while (await parts.committer.run(options, step));
  }

  async #retain(options: RoundOptions): Promise<void> {
    const { parts } = this;
    const { isAskedFor, signal } = options;
    const { maxAge, archiveMaxBytes = Infinity } = await readRetention(parts, signal);
    await parts.committer.run(options, async (archive) => {
      const age = { firstClock: archive.link.current.firstClock || undefined, maxAge, isAskedFor };
      const cut = await cutForAge(parts, await parts.journalStore.view(signal), age, options);
      await dropThrough(parts, archive, cut, options);
    });
    const dropExcess = async (archive: OpenArchive): Promise<boolean> => {
      if (archive.link.current.bytes <= archiveMaxBytes) return false;
      const cut = await cutForArchiveBytes(archive, archiveMaxBytes * (1 - SLACK), signal);
      return dropThrough(parts, archive, cut, options);
    };
    while (await parts.committer.run(options, dropExcess));
  }

  /** With `atOnce`, files that are not in use get no time of grace. */
  async #sweep(atOnce: boolean, options: EditOptions): Promise<void> {
    if (!atOnce && performance.now() - this.#swept.at < SWEEP_EVERY_MS) return;
    const isDue = (name: string): boolean => atOnce || this.#swept.unused.has(name);
    const unused = await this.parts.committer.run(options, (archive) =>
      sweepArchive(this.parts, archive, isDue, options),
    );
    this.#swept = { at: performance.now(), unused };
  }
}
