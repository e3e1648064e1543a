import { AnnalsError } from '../../../errors/index.ts';
import type { CallOptions } from '../../core/options.ts';
import type { Runner } from './runner.ts';

/** One replica of a consumer or a projection. */
export interface Replica extends AsyncDisposable {
  readonly name: string;
  /** Whether this replica is the one that does the work. */
  readonly active: boolean;
  /**
   * Resolves once some replica has handled everything up to a write or a revision. With neither, it waits for all that
   * was written before the call. It waits through failures, so give it a signal.
   */
  caughtUp(write?: { rev: number } | number, options?: CallOptions): Promise<void>;
  /** Lets the event in hand finish, and hands over to another replica. The cursor stays. */
  stop(): Promise<void>;
}

export function controlsOf(runner: Runner): Replica {
  return {
    name: runner.name,
    get active(): boolean {
      return runner.active;
    },
    caughtUp: (write, options) => runner.caughtUp(write, options),
    stop: () => runner.stop(),
    [Symbol.asyncDispose]: () => runner.stop(),
  };
}

export function checkCallable(name: string, handler: unknown): void {
  if (typeof handler !== 'function') {
    throw new AnnalsError('INVALID', `${name} needs a function for its events, after the selection.`);
  }
}
