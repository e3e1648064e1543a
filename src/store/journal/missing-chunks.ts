import { purgedBytes, type Stored } from '../codec/envelope.ts';
import { HistoryGoneError } from '../errors.ts';
import { digestOf, type Log } from './log.ts';

/**
 * Called for a version whose large value is no longer in etcd. A trim or a purge may have taken it since the version was
 * read, which is no damage. After a trim this throws `HISTORY_GONE`, and after a purge it marks the version as purged.
 */
export async function explainMissingChunks(log: Log, stored: Stored, id: string, signal?: AbortSignal): Promise<void> {
  const { segments, sealed, state } = await log.view(signal);
  const isStillNeeded = stored.rev > sealed.rev || segments.some(({ chunks }) => id in chunks);
  if (isStillNeeded || digestOf(segments) !== state.digest) return;
  const { horizon } = state;
  if (stored.rev <= horizon.rev)
    throw new HistoryGoneError(stored.rev, horizon.rev, new Date(horizon.clock).toISOString());
  stored.bytes = purgedBytes(stored.bytes);
}
