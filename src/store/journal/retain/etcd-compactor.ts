import { hasCode } from '../../../errors/index.ts';
import { EtcdAdmin } from '../../core/etcd/admin.ts';
import { isNearlyTight, type Usage } from '../../core/space/gauge.ts';
import type { ReadParts } from '../read/parts.ts';

type Needs = Pick<ReadParts, 'settings' | 'etcd' | 'layout' | 'gauge' | 'logger' | 'journalStore' | 'sealThrough'>;

/** etcd is defragmented when its file takes the first share of the quota, and that would free the second share. */
const [BLOATED, WORTH_DEFRAGMENTING] = [0.9, 0.15];
const WARN_EVERY_MS = 3_600_000;

/** Compacts etcd before it fills, if it holds nothing but registries. No registry needs etcd's own history. */
export class EtcdCompactor {
  readonly #parts: Needs;
  /** The least that etcd has used since it was last compacted. */
  #lowest = 0;
  #warnedAt = -Infinity;

  constructor(parts: Needs) {
    this.#parts = parts;
  }

  /** Compacts and defragments etcd if that is due. With `isUrged`, a writer may be waiting for room. */
  async round(signal: AbortSignal, isUrged = false): Promise<void> {
    const { gauge } = this.#parts;
    const usage = await gauge.usage(signal);
    if (!usage) return;
    const { quota, file, used } = usage;
    const lowest = (this.#lowest = Math.min(this.#lowest, used));
    const step = !isNearlyTight(usage) ? (quota - lowest) / 4 : isUrged ? 0 : quota / 64;
    const isBloated = file > quota * BLOATED && file - used > quota * WORTH_DEFRAGMENTING;
    if (used < lowest + step && !isBloated) return;
    const obstacle = (await gauge.lastObstacle()) ?? (await gauge.obstacle(signal));
    try {
      if (obstacle) this.#warn(usage, obstacle);
      else await this.#makeRoom(usage, isBloated, signal);
    } catch (error) {
      if (!hasCode(error, 'FORBIDDEN')) throw error;
      this.#warn(usage, "this etcd user lacks etcd's root role");
    }
  }

  async #makeRoom(usage: Usage, isBloated: boolean, signal: AbortSignal): Promise<void> {
    const admin = new EtcdAdmin(this.#parts, signal);
    // Sealing takes room before it frees any.
    if (isNearlyTight(usage)) await this.#compactSealed(admin, signal);
    await this.#parts
      .sealThrough((await this.#parts.journalStore.view(signal)).now.rev, signal)
      .catch((error: unknown) => {
        if (!hasCode(error, 'NO_SPACE')) throw error;
      });
    await this.#compactSealed(admin, signal);
    this.#lowest = usage.used;
    if (!isBloated) return;
    await admin.defragmentAll();
    this.#parts.logger.info({}, 'Defragmented etcd, whose file was near its quota');
  }

  /** Compacts up to the journal's last edit. etcd must keep that revision, since a read of the tail starts there. */
  async #compactSealed(admin: EtcdAdmin, signal: AbortSignal): Promise<void> {
    const { etcd, layout, logger } = this.#parts;
    const { sealed } = await this.#parts.journalStore.view(signal);
    if (!(await admin.holds(layout.journal, sealed.rev))) return;
    const [edit] = (await etcd.range({ get: layout.journal, rev: sealed.rev, keysOnly: true }, { signal })).kvs;
    if (!edit) return;
    await admin.compact(edit.rev);
    logger.debug({ rev: edit.rev }, 'Compacted etcd');
  }

  #warn({ quota, used }: Usage, reason: string): void {
    if (used < quota / 2 || performance.now() - this.#warnedAt < WARN_EVERY_MS) return;
    this.#warnedAt = performance.now();
    const facts = { percent: Math.round((100 * used) / quota), reason };
    this.#parts.logger.warn(facts, 'etcd is filling up, and the keeper may not compact it');
  }
}
