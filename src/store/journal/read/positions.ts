import type { Position } from '../../core/cursor.ts';
import { isFault } from '../../core/etcd/errors.ts';
import { listOutbox } from '../format/outbox.ts';
import { pastRetention } from '../format/state.ts';
import { JournalChanged, type JournalView, oldestOf } from './journal-store.ts';
import type { ReadParts } from './parts.ts';

type Needs = Pick<ReadParts, 'etcd' | 'layout' | 'journalStore' | 'archived'>;

/** The position at the end of a revision. It fails with `HISTORY_GONE` if the revision is past retention. */
export async function positionAt(
  parts: Needs,
  view: JournalView,
  rev: number,
  signal?: AbortSignal,
): Promise<Position> {
  const { journalStore } = parts;
  const { state, sealed, index } = view;
  const { horizon } = state;
  const oldest = oldestOf(view);
  if (rev < oldest.rev) throw pastRetention(rev, oldest);
  if (rev >= view.headRev) return { rev, batch: view.now.batch };
  if (rev >= state.last && rev <= sealed.rev) return { rev, batch: sealed.batch };
  for (const known of [horizon, oldest]) if (rev === known.rev) return { rev, batch: known.batch };
  const batch = rev >= state.floor ? await journalStore.batchAt(rev) : undefined;
  if (batch !== undefined) return { rev, batch };

  // etcd has compacted the revision, so the archive, the outbox or a segment must tell which batch came last.
  if (rev < horizon.rev) {
    return { rev, batch: (await (await parts.archived()).pointAt(view.archive!, rev, signal)).batch };
  }
  if (rev > sealed.rev) {
    const refs = await listOutbox(parts, view.now.rev, signal).catch((error: unknown) => {
      throw isFault(error, 'compacted') ? new JournalChanged() : error;
    });
    return { rev, batch: refs.findLast((ref) => ref.rev <= rev && ref.rev > sealed.rev)?.batch ?? sealed.batch };
  }
  index.checkHistory({ after: rev - 1, through: rev });
  const summary = index.at(rev)!;
  if (rev === summary.through) return { rev, batch: summary.batch };
  const found = (await journalStore.open(summary, signal)).outline().findLast((revision) => revision.rev <= rev);
  const earlier = summary.after > horizon.rev ? index.lastThrough(summary.after) : horizon;
  return { rev, batch: (found ?? earlier)?.batch ?? '' };
}
