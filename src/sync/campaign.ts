import { after, onAbort } from '../async/index.ts';
import type { AnnalsError } from '../errors/index.ts';
import type { Leadership, Registry } from '../store/index.ts';

/**
 * Waits to lead under a note, and rejects with `busy` after `timeout` milliseconds. `signal` ends the wait but not the
 * leadership, so that a leader that is told to stop can still make its last write.
 */
export async function campaignWithin(
  registry: Registry,
  note: string,
  { ttl, timeout, busy, signal }: { ttl?: number; timeout: number; busy: AnnalsError; signal?: AbortSignal },
): Promise<Leadership> {
  signal?.throwIfAborted();
  const waiting = new AbortController();
  const cleanups = [onAbort(signal, () => waiting.abort(signal?.reason)), after(timeout, () => waiting.abort(busy))];
  return registry.notes.campaign(note, { ttl, signal: waiting.signal }).finally(() => cleanups.forEach((end) => end()));
}
