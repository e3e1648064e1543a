import { hasCode } from '../../../errors/index.ts';
import { ATTEMPT_MS, type Etcd, type EtcdSettings } from '../etcd/client.ts';
import { quotaIn, readWebPage } from '../etcd/web-pages.ts';
import { whoElseUses } from './neighbours.ts';

/** etcd's default quota, which is assumed if etcd does not report its own. */
export const DEFAULT_QUOTA = 2 * 2 ** 30;
/** The quota changes only when etcd restarts, and other programs seldom move in. */
const REMEMBER_MS = 300_000;

/** How full etcd is, in bytes. */
export interface Usage {
  quota: number;
  /** `file` is the size of etcd's file, which is what the quota limits. `used` is how much of the file is in use. */
  file: number;
  used: number;
}

/** The room that a keeper which is behind may need for sealing and trimming, before compacting frees anything. */
const WORKING_BYTES = 256 * 2 ** 20;

/** The usage at which writers wait for the keeper to make room: 80% of the quota, or down to 40% of a small quota. */
export function tightAt(quota: number): number {
  return Math.max(0.4 * quota, Math.min(0.8 * quota, quota - WORKING_BYTES));
}

/** Whether etcd is close enough to {@link tightAt} that the keeper compacts it whenever it has grown. */
export function isNearlyTight({ quota, used }: Usage): boolean {
  return used >= 0.75 * tightAt(quota);
}

/** Remembers the answer of `ask` for a while. A failure is not remembered. */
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

/** Tells how much room etcd has. It asks the member that is in use. */
export class Gauge {
  readonly quota: () => Promise<number>;
  /** The recent answer of {@link obstacle}. */
  readonly lastObstacle: () => Promise<string | undefined> = remembered(() => this.obstacle());
  readonly #etcd: Etcd;
  #knownQuota = DEFAULT_QUOTA;

  constructor(etcd: Etcd, settings: EtcdSettings, closing: AbortSignal) {
    this.#etcd = etcd;
    this.quota = remembered(async () => {
      // The keeper's last round runs after closing has begun, and still needs the quota.
      const page = await readWebPage(
        `${etcd.endpoint}/metrics`,
        settings,
        ATTEMPT_MS,
        closing.aborted ? undefined : closing,
      );
      return (this.#knownQuota = quotaIn(page) ?? this.#knownQuota);
    });
  }

  /** How full etcd is. Undefined if this etcd user may not ask. */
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
