import { hasCode } from '../../errors/index.ts';
import type { Context } from '../context.ts';
import { Maintenance } from '../etcd/maintenance.ts';
import type { Log } from '../journal/log.ts';
import type { Tail } from '../journal/tail.ts';
import { isNearlyTight, type Usage } from './gauge.ts';

/** A file that takes this share of the quota is defragmented, if that would free the second share of it. */
const [BLOATED, WORTH_DEFRAGMENTING] = [0.9, 0.15];
const WARN_EVERY_MS = 3_600_000;

/** Compacts etcd before it fills, provided that it holds nothing but registries. None of them needs etcd's own history. */
export class Upkeep {
  readonly #context: Context;
  readonly #log: Log;
  readonly #tail: Tail;
  /** The least that etcd has used since it was last compacted. */
  #lowest = 0;
  #warnedAt = -Infinity;

  constructor(context: Context, log: Log, tail: Tail) {
    this.#context = context;
    this.#log = log;
    this.#tail = tail;
  }

  /** Does what is due. With `isUrged`, a writer may be waiting for room. */
  async round(signal: AbortSignal, isUrged = false): Promise<void> {
    const { gauge } = this.#context;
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
    const maintenance = new Maintenance(this.#context, signal);
    // Sealing takes room before it frees any.
    if (isNearlyTight(usage)) await this.#compactSealed(maintenance, signal);
    await this.#tail.seal((await this.#log.view(signal)).now.rev, signal).catch((error: unknown) => {
      if (!hasCode(error, 'NO_SPACE')) throw error;
    });
    await this.#compactSealed(maintenance, signal);
    this.#lowest = usage.used;
    if (!isBloated) return;
    await maintenance.defragmentAll();
    this.#context.logger.info({}, 'Defragmented etcd, whose file was near its quota');
  }

  /** A read of the unsealed changes starts at the journal's last edit, so etcd keeps that one. */
  async #compactSealed(maintenance: Maintenance, signal: AbortSignal): Promise<void> {
    const { etcd, layout, logger } = this.#context;
    const { sealed } = await this.#log.view(signal);
    if (!(await maintenance.holds(layout.journal, sealed.rev))) return;
    const [edit] = (await etcd.range({ get: layout.journal, rev: sealed.rev, keysOnly: true }, { signal })).kvs;
    if (!edit) return;
    await maintenance.compact(edit.rev);
    logger.debug({ rev: edit.rev }, 'Compacted etcd');
  }

  #warn({ quota, used }: Usage, reason: string): void {
    if (used < quota / 2 || performance.now() - this.#warnedAt < WARN_EVERY_MS) return;
    this.#warnedAt = performance.now();
    const facts = { percent: Math.round((100 * used) / quota), reason };
    this.#context.logger.warn(facts, 'etcd is filling up, and the keeper may not compact it');
  }
}
