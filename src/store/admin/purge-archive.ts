import { AnnalsError, hasCode } from '../../errors/index.ts';
import type { StoredRecord } from '../core/codec/envelope.ts';
import type { ChangeFilter } from '../journal/read/archived.ts';
import type { PurgedPaths, PurgePlan } from '../journal/retain/purge.ts';
import type { ArchivePurge, ArchiveUpkeep, PathLinks } from '../journal/retain/upkeep.ts';
import type { RecordParts } from '../records/parts.ts';

type Needs = Pick<RecordParts, 'journalStore' | 'upkeep'>;
type Options = Pick<ArchivePurge, 'dryRun' | 'onProgress' | 'fence' | 'signal'>;

/** The archive's share of a purge. If the archive fails, etcd is purged all the same, and the failure is thrown last. */
export class ArchiveSide {
  readonly #parts: Needs;
  readonly #options: Options;
  #failure: AnnalsError | undefined;

  constructor(parts: Needs, options: Options) {
    this.#parts = parts;
    this.#options = options;
  }

  readonly linksIn = async (filter: ChangeFilter): Promise<PathLinks> =>
    (await this.#attempt((upkeep) => upkeep.linksIn(filter, this.#options))) ?? new Map();

  async purge({ paths, through, current }: PurgedPaths, choose: PurgePlan['takes']): Promise<void> {
    const filter = { under: [...paths], wanted: (path: string): boolean => paths.has(path) };
    const takes = async (stored: StoredRecord): Promise<boolean> => {
      // A version that was written after the purge began is none of its business.
      if (stored.rev > through) return false;
      const isCurrent = stored.rev === current.get(stored.path);
      return (await choose(stored, isCurrent)) && !isCurrent;
    };
    await this.#attempt((upkeep) => upkeep.purge({ ...this.#options, filter, takes, floor: through }));
  }

  /** Gives the places that the purge could not reach. */
  async finish(): Promise<string[]> {
    const { dryRun, fence, signal } = this.#options;
    const places = await this.#attempt((upkeep) => upkeep.finishPurge(dryRun, { fence, signal }));
    if (!this.#failure) return places ?? [];
    const outcome = dryRun
      ? ''
      : ' The values were purged from etcd, but may still be in the archive: purge them again.';
    throw new AnnalsError(this.#failure.code, this.#failure.message + outcome, { cause: this.#failure });
  }

  async #attempt<T>(work: (upkeep: ArchiveUpkeep) => Promise<T>): Promise<T | undefined> {
    const { journalStore, upkeep } = this.#parts;
    // This is asked each time, because an archive may be set while the purge runs.
    if (this.#failure || !(await journalStore.view(this.#options.signal)).archive) return undefined;
    return work(await upkeep()).catch((error: unknown) => {
      if (!hasCode(error, 'ARCHIVE_UNAVAILABLE', 'CORRUPT')) throw error;
      this.#failure = error;
      return undefined;
    });
  }
}
