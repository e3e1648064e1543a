import { abortable, childOf } from '../../async/abort.ts';
import { backoff, pause } from '../../async/timing.ts';
import { AnnalsError, hasCode } from '../../errors/index.ts';
import type { Context } from '../context.ts';
import { isFault, isTransient } from '../etcd/errors.ts';
import { WatchStream } from '../etcd/watch-stream.ts';
import type { CallOptions, Fence } from '../options.ts';
import { LEAVE_MS, Session, sessionTtl } from './session.ts';

/** A waiting candidate looks again this often, in case its watch has gone silent. */
const LOOK_AGAIN_MS = 5000;

/** What `campaign` and `lock` take. Aborting the signal withdraws, or resigns. */
export interface CampaignOptions extends CallOptions {
  /** Seconds after a leader's death until another can take over. Default 10, at least 2. */
  ttl?: number;
}

/** Being the one holder of a key. */
export interface Leadership extends AsyncDisposable {
  /** Aborts when leadership ends or may have, which is before a rival can win unless the process is paused. */
  readonly signal: AbortSignal;
  /** Pass it as `fence` to each write that only the leader may make. That holds even across a pause. */
  readonly fence: Fence;
  /** Ends the leadership: `signal` aborts, and another candidate can lead at once. */
  resign(): Promise<void>;
}

/** The key that candidates compete for. */
export interface Seat {
  key: string;
  /** Creates the key under the session's lease. It need not say whether that worked. */
  take(session: Session): Promise<unknown>;
  /** Gives it up in a way that says so. Otherwise it goes with the lease. */
  leave?(fence: Fence, signal: AbortSignal): Promise<unknown>;
}

/** Waits until this process holds the seat. An outage delays it, and does not fail it. */
export async function campaign(context: Context, seat: Seat, options: CampaignOptions): Promise<Leadership> {
  const ttl = sessionTtl(options.ttl);
  if (context.settings.readOnly) throw new AnnalsError('FORBIDDEN', 'A read-only connection cannot campaign.');
  const candidacy = childOf(context.closing, options.signal);
  const { signal } = candidacy;
  try {
    for (let failures = 0; ;) {
      signal.throwIfAborted();
      try {
        await vacancy(context, seat.key, signal);
        const leadership = await context.chores.track(tryToWin(context, seat, ttl, options.signal));
        if (leadership) return leadership;
        failures = 0;
      } catch (error) {
        if (!isTransient(error) && !hasCode(error, 'UNAVAILABLE', 'OUTCOME_UNKNOWN')) throw error;
        await pause(backoff(failures++), signal);
      }
    }
  } finally {
    candidacy.abort();
  }
}

async function vacancy({ etcd, points }: Context, key: string, signal: AbortSignal): Promise<void> {
  const look = (): ReturnType<typeof points.get> => abortable(points.get({ get: key, keysOnly: true }), signal);
  const first = await look();
  if (!first.kv) return;
  const stream = await WatchStream.open(etcd, { range: { start: key, end: `${key}\0` }, from: first.rev + 1, signal });
  try {
    while ((await look()).kv) await stream.next(LOOK_AGAIN_MS);
  } catch (error) {
    if (!isFault(error, 'compacted')) throw error;
  } finally {
    stream.close();
  }
}

async function tryToWin(
  context: Context,
  seat: Seat,
  ttl: number,
  signal: AbortSignal | undefined,
): Promise<Leadership | undefined> {
  const term = childOf(context.closing, signal);
  let session: Session | undefined;
  try {
    session = await Session.open(context.etcd, ttl, (reason) => term.abort(reason), term.signal);
    await abortable(seat.take(session), term.signal).catch((error: unknown) => {
      if (!hasCode(error, 'ALREADY_EXISTS')) throw error;
    });
    const { kv } = await abortable(context.points.get({ get: seat.key, keysOnly: true }), term.signal);
    if (kv?.lease === session.lease) {
      const fence = Object.freeze({ token: kv.createRev, key: seat.key, lease: session.lease });
      const ended = context.chores.track(serve(context, seat, session, fence, term));
      const resign = (): Promise<void> => {
        term.abort(new AnnalsError('FENCED', 'The leader has resigned.'));
        return ended;
      };
      session = undefined;
      return { signal: term.signal, fence, resign, [Symbol.asyncDispose]: resign };
    }
    term.abort();
    return undefined;
  } catch (error) {
    term.abort();
    throw error;
  } finally {
    await session?.revoke();
  }
}

async function serve(
  { points }: Context,
  seat: Seat,
  session: Session,
  fence: Fence,
  term: AbortController,
): Promise<void> {
  const { signal } = term;
  const stillHeld = async (): Promise<boolean> =>
    (await session.renew()) && (await points.get({ get: seat.key, keysOnly: true })).kv?.lease === session.lease;
  for (let delay = session.interval; !signal.aborted;) {
    await pause(delay, signal);
    if (signal.aborted) break;
    // A failure is no verdict: the session says when the lease may have run out.
    const held = await abortable(stillHeld(), signal).catch(() => undefined);
    if (held === false) term.abort(new AnnalsError('FENCED', 'Leadership was lost: its key expired or was taken.'));
    delay = held ? session.interval : 100;
  }
  await seat.leave?.(fence, AbortSignal.timeout(LEAVE_MS)).catch(() => {});
  await session.revoke();
}
