import { parseBookkeeping } from '../../core/catalog/format.ts';
import { getRange, under } from '../../core/etcd/types.ts';
import type { CoreParts } from '../../core/parts.ts';
import type { Horizon, JournalState } from '../format/state.ts';
import { segmentFolder } from '../format/summary.ts';
import type { JournalView } from '../read/journal-store.ts';

type Needs = Pick<CoreParts, 'etcd' | 'layout'>;

/**
 * How far history is gone, if `compact` was cut short while it dropped some. A full etcd cannot store a note of work
 * under way, so this is worked out from what is missing: the oldest segments, or else the journal's own key.
 */
export async function unfinishedDropIn(
  { etcd, layout }: Needs,
  { state, index }: JournalView,
  signal?: AbortSignal,
): Promise<Horizon | undefined> {
  let horizon = state.dropping && state.horizon;
  const oldest = index.firstAfter(state.dropping ? state.horizon.rev : 0);
  if (!oldest) return horizon;
  const range = { start: segmentFolder(layout, oldest), end: under(layout.segments).end };
  // The journal's key is read too, because an ordinary trim since the view also removes the oldest segment.
  const { results } = await etcd.read([getRange(range, { limit: 1, keysOnly: true }), { get: layout.journal }], {
    signal,
  });
  const [piece, current] = results.map(({ kvs }) => kvs[0]);
  if (!current || parseBookkeeping<JournalState>(current).digest !== state.digest) return horizon;
  for (const summary of index.listed({ after: oldest.after })) {
    if (piece && piece.key < under(segmentFolder(layout, summary)).end) break;
    const { through: rev, batch, lastClock: clock } = summary;
    horizon = rev > state.horizon.rev ? { rev, batch, clock } : state.horizon;
  }
  return horizon;
}
