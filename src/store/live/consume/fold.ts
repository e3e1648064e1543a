import { AnnalsError, hasCode } from '../../../errors/index.ts';
import type { StreamEvent } from '../../../events/index.ts';
import type { Filter } from '../../../keys/index.ts';
import { parsePath } from '../../../keys/path.ts';
import type { Selector } from '../../core/selector.ts';
import type { Transaction } from '../../records/write/transaction.ts';

/** The transaction in which a projection's output and cursor land. It writes only within `into`. */
export type ProjectionOutput = Pick<Transaction, 'get' | 'create' | 'replace' | 'put' | 'delete'>;

/** Folds one event into the output. It may run more than once for an event, so it should have no other effect. */
export type Fold<T = unknown> = (event: StreamEvent<T>, output: ProjectionOutput) => unknown;

/** A projection's name, its fold, and where that may write. */
export interface ProjectionSpec {
  name: string;
  fold: Fold;
  into: Selector;
}

/** Folds events one after another into a transaction. */
export async function foldAll(
  tx: Transaction,
  events: readonly StreamEvent[],
  { name, fold, into }: ProjectionSpec,
): Promise<void> {
  let current = 0;
  let rehearsed = false;
  let overflow: AnnalsError | undefined;
  const write = (key: Filter | string, step: () => void): void => {
    const path = typeof key === 'string' ? parsePath(key).join('/') : key.path;
    if (!into.match(path)) {
      throw new AnnalsError('REFUSED', `The projection ${name} may not write ${path}. Add its collection to into.`);
    }
    try {
      step();
    } catch (error) {
      if (hasCode(error, 'TOO_LARGE')) overflow = error;
      throw error;
    }
  };
  const output: ProjectionOutput = {
    get(key) {
      const read = tx.get(key);
      if (!rehearsed) prefetchReads(tx, events.slice(current + 1), fold);
      rehearsed = true;
      return read;
    },
    create: (key, value, options) => write(key, () => tx.create(key, value, options)),
    replace: (key, value, options) => write(key, () => tx.replace(key, value, options)),
    put: (key, value, options) => write(key, () => tx.put(key, value, options)),
    delete: (key, options) => write(key, () => tx.delete(key, options)),
  };
  for (; current < events.length; current++) {
    await fold(events[current]!, output);
    // A fold may catch errors to skip bad events. It must not skip a good event because the transaction was full.
    if (overflow && events.length > 1) throw overflow;
  }
}

/**
 * Runs the fold on all these events at once, and ignores its writes and failures. Its reads then share one request, and
 * the transaction has them at hand for the real run, which would otherwise wait for one read after another.
 */
function prefetchReads(tx: Transaction, events: readonly StreamEvent[], fold: Fold): void {
  const run = async (event: StreamEvent): Promise<unknown> => {
    let wrote = false;
    const drop = (): void => void (wrote = true);
    // After a write, a read would miss that write and could loop the fold for ever. So the trial run stops there.
    const get: ProjectionOutput['get'] = (key) => (wrote ? new Promise(() => {}) : tx.get(key));
    return fold(event, { get, create: drop, replace: drop, put: drop, delete: drop });
  };
  void Promise.allSettled(events.map(run));
}
