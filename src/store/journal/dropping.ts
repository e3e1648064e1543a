import { parseOwn } from '../catalog/format.ts';
import type { Context } from '../context.ts';
import { getRange, under } from '../etcd/types.ts';
import { type LogView, segmentFolder } from './log.ts';
import type { JournalState } from './state.ts';

/**
 * How far history is gone, if `compact` was cut short while it dropped some. A full etcd takes no note of what is under
 * way, so this is told from what is missing: the oldest segments, which go in one step, or else the journal's own key.
 */
export async function unfinishedDropIn(
  { etcd, layout }: Context,
  { state, segments }: LogView,
  signal?: AbortSignal,
): Promise<JournalState['horizon'] | undefined> {
  let horizon = state.dropping && state.horizon;
  const oldest = state.dropping ? segments.find(({ through }) => through > state.horizon.rev) : segments[0];
  if (!oldest) return horizon;
  const range = { start: segmentFolder(layout, oldest), end: under(layout.segments).end };
  // Read with the journal's key, as a trim that came after the view also takes the oldest segment.
  const { results } = await etcd.read([getRange(range, { limit: 1, keysOnly: true }), { get: layout.journal }], {
    signal,
  });
  const [piece, current] = results.map(({ kvs }) => kvs[0]);
  if (!current || parseOwn<JournalState>(current).digest !== state.digest) return horizon;
  for (const summary of segments.slice(segments.indexOf(oldest))) {
    if (piece && piece.key < under(segmentFolder(layout, summary)).end) break;
    const { through: rev, batch, lastClock: clock } = summary;
    horizon = rev > state.horizon.rev ? { rev, batch, clock } : state.horizon;
  }
  return horizon;
}
