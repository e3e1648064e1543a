import { abortable, childOf, pause, retry } from '../../../async/index.ts';
import { AnnalsError, hasCode } from '../../../errors/index.ts';
import { isFault } from '../etcd/errors.ts';
import type { KeyRead } from '../etcd/point-reads.ts';
import { WatchStream } from '../etcd/watch-stream.ts';
import type { CallOptions, Fence } from '../options.ts';
import type { CoreParts } from '../parts.ts';
import { LEAVE_MS, Session, sessionTtl } from './session.ts';

type Needs = Pick<CoreParts, 'settings' | 'etcd' | 'background' | 'closing'>;

/** A waiting candidate looks again this often, in case its watch has gone silent. */
const LOOK_AGAIN_MS = 5000;

/** What `campaign` and `lock` take. Aborting the signal withdraws, or resigns. */
export interface CampaignOptions extends CallOptions {
  /** Seconds after a leader's death until another can take over. Default 10, at least 2. */
  ttl?: number;
}

/** The state of being the one process that holds a key. */
export interface Leadership extends AsyncDisposable {
  /** Aborts when leadership ends or may have ended. Unless the process is paused, that is before a rival can win. */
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
  /** Deletes the key, so that history names who left. Without this, the key goes when its lease is revoked. */
  leave?(fence: Fence, signal: AbortSignal): Promise<unknown>;
}

/** Waits until this process holds the seat. An outage delays it, and does not fail it. */
export async function campaign(parts: Needs, seat: Seat, options: CampaignOptions): Promise<Leadership> {
  const ttl = sessionTtl(options.ttl);
  if (parts.settings.readOnly) throw new AnnalsError('FORBIDDEN', 'A read-only connection cannot campaign.');
  const candidacy = childOf(parts.closing, options.signal);
  const { signal } = candidacy;
  const compete = async (): Promise<Leadership | undefined> => {
    signal.throwIfAborted();
    await vacancy(parts, seat.key, signal);
    return parts.background.track(tryToWin(parts, seat, ttl, options.signal));
  };
  const when = (error: unknown): boolean => hasCode(error, 'UNAVAILABLE', 'OUTCOME_UNKNOWN');
  try {
    for (;;) {
      const leadership = await retry(compete, { when, signal });
      if (leadership) return leadership;
    }
  } finally {
    candidacy.abort();
  }
}

async function vacancy({ etcd }: Needs, key: string, signal: AbortSignal): Promise<void> {
  const look = (): Promise<KeyRead> => abortable(etcd.get({ get: key, keysOnly: true }), signal);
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
  parts: Needs,
  seat: Seat,
  ttl: number,
  signal: AbortSignal | undefined,
): Promise<Leadership | undefined> {
  const term = childOf(parts.closing, signal);
  let session: Session | undefined;
  try {
    session = await Session.open(parts.etcd, ttl, (reason) => term.abort(reason), term.signal);
    await abortable(seat.take(session), term.signal).catch((error: unknown) => {
      if (!hasCode(error, 'ALREADY_EXISTS')) throw error;
    });
    const { kv } = await abortable(parts.etcd.get({ get: seat.key }), term.signal);
    if (kv?.lease === session.lease) {
      const fence = Object.freeze({ token: kv.createRev, key: seat.key, lease: session.lease });
      const ended = parts.background.track(serve(parts, seat, session, fence, term));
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
  { etcd }: Needs,
  seat: Seat,
  session: Session,
  fence: Fence,
  term: AbortController,
): Promise<void> {
  const { signal } = term;
  const stillHeld = async (): Promise<boolean> =>
    (await session.renew()) && (await etcd.get({ get: seat.key })).kv?.lease === session.lease;
  for (let delay = session.interval; !signal.aborted;) {
    await pause(delay, signal);
    if (signal.aborted) break;
    // A failed check proves nothing. The session itself reports when the lease may have run out.
    const held = await abortable(stillHeld(), signal).catch(() => undefined);
    if (held === false) term.abort(new AnnalsError('FENCED', 'Leadership was lost: its key expired or was taken.'));
    delay = held ? session.interval : 100;
  }
  await seat.leave?.(fence, AbortSignal.timeout(LEAVE_MS)).catch(() => {});
  await session.revoke();
}
