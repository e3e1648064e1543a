import { AnnalsError, hasCode } from '../../errors/index.ts';
import type { Filter } from '../../keys/index.ts';
import { parsePath } from '../../keys/path.ts';
import type { StreamEvent } from '../events.ts';
import type { Selector } from '../query/selector.ts';
import type { Transaction } from '../write/transaction.ts';

/** The transaction in which a projection's output and cursor land. It writes only within `into`. */
export type ProjectionOutput = Pick<Transaction, 'get' | 'create' | 'replace' | 'put' | 'delete'>;

/** Folds one event into the output. It may run more than once for an event, so it should have no other effect. */
export type Fold<T = unknown> = (event: StreamEvent<T>, output: ProjectionOutput) => unknown;

/** A projection's name, its fold, and where that may write. */
export interface Folder {
  name: string;
  fold: Fold;
  into: Selector;
}

/** Folds events one after another into a transaction. */
export async function foldAll(
  tx: Transaction,
  events: readonly StreamEvent[],
  { name, fold, into }: Folder,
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
      if (!rehearsed) rehearse(tx, events.slice(current + 1), fold);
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
    // A fold that catches errors to pass over bad events must not lose a good one for the company that it came in.
    if (overflow && events.length > 1) throw overflow;
  }
}

/**
 * Runs the fold on all these events at once, and drops its writes and failures. What it reads is fetched in one request,
 * and the transaction then has that at hand for the real run, which would wait for one read after another.
 */
function rehearse(tx: Transaction, events: readonly StreamEvent[], fold: Fold): void {
  const run = async (event: StreamEvent): Promise<unknown> => {
    let wrote = false;
    const drop = (): void => void (wrote = true);
    // A read that missed the fold's own write could send it round a loop for ever, so the run is left there.
    const get: ProjectionOutput['get'] = (key) => (wrote ? new Promise(() => {}) : tx.get(key));
    return fold(event, { get, create: drop, replace: drop, put: drop, delete: drop });
  };
  void Promise.allSettled(events.map(run));
}
