import { purgedBytes, type StoredRecord } from '../../core/codec/envelope.ts';
import { pastRetention } from '../format/state.ts';
import { oldestOf, retryIfJournalChanges } from './journal-store.ts';
import type { ReadParts } from './parts.ts';

type Needs = Pick<ReadParts, 'journalStore' | 'archived'>;

/**
 * Deals with a record whose large value is no longer in etcd. A trim or a purge may have taken the value since the
 * record was read, which is no damage. After a trim the value is fetched from the archive, and without an archive this
 * throws `HISTORY_GONE`. After a purge, the record is marked as purged.
 */
export function findMissingChunks(parts: Needs, stored: StoredRecord, id: string, signal?: AbortSignal): Promise<void> {
  return retryIfJournalChanges(async () => {
    const view = await parts.journalStore.view(signal);
    const { index, sealed, state } = view;
    if (stored.rev > sealed.rev || index.digest !== state.digest) return;
    for (const { chunks } of index.listed({})) if (id in chunks) return;
    if (stored.rev > state.horizon.rev) {
      stored.bytes = purgedBytes(stored.bytes);
      return;
    }
    const oldest = oldestOf(view);
    if (oldest !== state.horizon) {
      const query = { under: [stored.path], wanted: (path: string): boolean => path === stored.path, signal };
      const pages = (await parts.archived()).recordsAt(view.archive!, Math.max(stored.rev, oldest.rev), query);
      for await (const [found] of pages) {
        if (found?.rev !== stored.rev) continue;
        [stored.bytes, stored.body] = [found.bytes, found.body];
        return;
      }
    }
    throw pastRetention(stored.rev, oldest);
  });
}
