import { randomBytes } from 'node:crypto';
import { backoff, pause } from '../../../async/index.ts';
import { AnnalsError, hasCode } from '../../../errors/index.ts';
import { ATTEMPT_MS } from '../../core/etcd/client.ts';
import { isFault } from '../../core/etcd/errors.ts';
import { type Check, holds, type Op, type RangeResult, type TxnReply } from '../../core/etcd/types.ts';
import type { CoreParts } from '../../core/parts.ts';
import { batchId } from '../../journal/format/outbox.ts';

type Needs = Pick<CoreParts, 'settings' | 'etcd' | 'layout' | 'closing'>;

export type LaneResult =
  /** `results` is absent when the reply was lost. */
  | { status: 'committed'; rev: number; results?: RangeResult[] }
  /** A check failed. `results` are the reads that were asked for. */
  | { status: 'refused'; results: RangeResult[] }
  /** It has not been applied, and never will be. */
  | { status: 'void'; error?: unknown };

export function outcomeUnknown(cause: unknown): AnnalsError {
  return new AnnalsError(
    'OUTCOME_UNKNOWN',
    'The write was sent, but etcd did not say whether it was applied. Read the record to find out before you repeat it.',
    { cause },
  );
}

/**
 * A slot for one batch in flight. Each batch compares the version of the lane's key and stores its own id there. So a
 * batch can be applied only once, and after a lost reply the key tells whether it was.
 */
export class Lane {
  readonly #parts: Needs;
  #id = '';
  #sequence = 0;
  #timeout = ATTEMPT_MS;

  constructor(parts: Needs) {
    this.#parts = parts;
    this.#renew();
  }

  /** The id of the next batch. */
  get batch(): string {
    return batchId(this.#id, this.#sequence);
  }

  /** Sends a batch once. Throws only etcd's definite refusals, and OUTCOME_UNKNOWN. */
  async send(checks: Check[], ops: Op[], readOnFailure: string[]): Promise<LaneResult> {
    const { etcd, layout } = this.#parts;
    const key = layout.lanes + this.#id;
    const turn: Check = { key, is: 'version', value: this.#sequence };
    try {
      // A fence is judged by its key's lease, which a keys-only read may lack.
      const fenced = new Set(checks.filter(({ is }) => is === 'lease').map((check) => check.key));
      const failure = [...readOnFailure, key].map((get) => ({ get, keysOnly: !fenced.has(get) }));
      const success = [...ops, { put: key, value: Buffer.from(this.batch) }];
      const { succeeded, rev, results } = await etcd.txnOnce(
        { checks: [turn, ...checks], success, failure },
        this.#timeout,
      );
      this.#timeout = ATTEMPT_MS;
      if (succeeded) {
        this.#sequence++;
        return { status: 'committed', rev, results };
      }
      if (holds(turn, results.pop()!.kvs[0])) return { status: 'refused', results };
      // The lane's key was swept away, or etcd was restored. The lane's batch ids must not be used twice.
      this.#renew();
      return { status: 'void' };
    } catch (error) {
      if (isFault(error, 'unsent')) return { status: 'void', error };
      if (hasCode(error, 'NO_SPACE')) return await this.#afterNoSpace(key, error);
      if (!isFault(error, 'uncertain')) throw error;
      // On a slow etcd, a timeout that never grew would cancel every try.
      this.#timeout = Math.min(this.#timeout * 2, Math.max(ATTEMPT_MS, this.#parts.settings.timeout));
      return await this.#settle(turn, error);
    }
  }

  /** etcd applies the request that takes it over its quota, and still answers that it has no space. */
  async #afterNoSpace(key: string, error: unknown): Promise<LaneResult> {
    const { kvs } = await this.#parts.etcd.range({ get: key }).catch(() => {
      this.#renew();
      throw outcomeUnknown(error);
    });
    if (kvs[0]?.value.toString() !== this.batch) throw error;
    this.#sequence++;
    return { status: 'committed', rev: kvs[0].rev };
  }

  /** Writes the lane's key in the batch's place. After that the batch either has been applied, or never can be. */
  async #settle(turn: Check, error: unknown): Promise<LaneResult> {
    const { etcd, closing } = this.#parts;
    const txn = {
      checks: [turn],
      success: [{ put: turn.key, value: Buffer.from('void') }],
      failure: [{ get: turn.key }],
    };
    for (let tries = 0; ; tries++) {
      const reply = await etcd.txn(txn).catch(() => this.#readIfSpent(turn));
      if (!reply) {
        if (closing.aborted) throw outcomeUnknown(error);
        await pause(backoff(tries), closing);
        continue;
      }
      const found = reply.results[0]!.kvs[0];
      if (!reply.succeeded && found?.version !== this.#sequence + 1) {
        this.#renew();
        throw outcomeUnknown(error);
      }
      const applied = found?.value.toString() === this.batch;
      this.#sequence++;
      return applied ? { status: 'committed', rev: found.rev } : { status: 'void', error };
    }
  }

  /** A full etcd refuses that write, but a read still tells whether the lane's key has moved on. */
  async #readIfSpent(turn: Check): Promise<TxnReply | undefined> {
    const reply = await this.#parts.etcd.read([{ get: turn.key }], { timeout: ATTEMPT_MS }).catch(() => undefined);
    return reply && !holds(turn, reply.results[0]!.kvs[0]) ? { ...reply, succeeded: false } : undefined;
  }

  #renew(): void {
    this.#id = randomBytes(8).toString('hex');
    this.#sequence = 0;
  }
}
