import { hasCode } from '../../errors/index.ts';
import { ATTEMPT_MS, type Etcd, type EtcdSettings } from '../etcd/client.ts';
import { quotaIn, readWebPage } from '../etcd/web-pages.ts';
import { whoElseUses } from './neighbours.ts';

/** etcd's default, which is assumed where it does not tell. */
const DEFAULT_QUOTA = 2 * 2 ** 30;
/** The quota changes only when etcd restarts, and other programs seldom move in. */
const REMEMBER_MS = 300_000;

/** How full etcd is, in bytes. */
export interface Usage {
  quota: number;
  /** The size of its file, which is what the quota limits, and how much of that is in use. */
  file: number;
  used: number;
}

/** What a keeper that is behind may need for sealing and trimming, before its compaction frees anything. */
const WORKING_BYTES = 256 * 2 ** 20;

/** The use at which writers wait for the keeper to make room: 80% of the quota, or of a small one as little as 40%. */
export function tightAt(quota: number): number {
  return Math.max(0.4 * quota, Math.min(0.8 * quota, quota - WORKING_BYTES));
}

/** Whether etcd is close enough to {@link tightAt} that the keeper compacts it whenever it has grown. */
export function isNearlyTight({ quota, used }: Usage): boolean {
  return used >= 0.75 * tightAt(quota);
}

/** Gives what `ask` last gave, unless that is old or failed. */
function remembered<T>(ask: () => Promise<T>): () => Promise<T> {
  let last: { answer: Promise<T>; at: number } | undefined;
  return () => {
    if (!last || performance.now() - last.at > REMEMBER_MS) {
      last = { answer: ask(), at: performance.now() };
      last.answer.catch(() => (last = undefined));
    }
    return last.answer;
  };
}

/** Tells how much room etcd has, by the member that is in use. */
export class Gauge {
  readonly quota: () => Promise<number>;
  /** What {@link obstacle} lately said. */
  readonly lastObstacle: () => Promise<string | undefined> = remembered(() => this.obstacle());
  readonly #etcd: Etcd;
  #knownQuota = DEFAULT_QUOTA;

  constructor(etcd: Etcd, settings: EtcdSettings, closing: AbortSignal) {
    this.#etcd = etcd;
    this.quota = remembered(async () => {
      // The last chores come after closing has begun.
      const page = await readWebPage(
        `${etcd.endpoint}/metrics`,
        settings,
        ATTEMPT_MS,
        closing.aborted ? undefined : closing,
      );
      return (this.#knownQuota = quotaIn(page) ?? this.#knownQuota);
    });
  }

  /** Undefined if this user may not ask. */
  async usage(signal?: AbortSignal): Promise<Usage | undefined> {
    type Status = { dbSize: string; dbSizeInUse: string };
    try {
      const [quota, status] = await Promise.all([
        this.quota(),
        this.#etcd.call<Status>('Maintenance', 'status', {}, { signal }),
      ]);
      return { quota, file: Number(status.dbSize), used: Number(status.dbSizeInUse) };
    } catch (error) {
      if (hasCode(error, 'FORBIDDEN')) return undefined;
      throw error;
    }
  }

  /** Why Annals must not compact this etcd unasked. Undefined if it may. */
  async obstacle(signal?: AbortSignal): Promise<string | undefined> {
    try {
      const stranger = await whoElseUses(this.#etcd, signal);
      return stranger && `it holds other programs' keys, such as ${JSON.stringify(stranger)}`;
    } catch (error) {
      if (hasCode(error, 'FORBIDDEN')) return 'this etcd user may not see all of it';
      throw error;
    }
  }
}
