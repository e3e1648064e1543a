import type { StoredRecord } from '../../core/codec/envelope.ts';
import { detached } from '../format/segment.ts';
import type { JournalView } from './journal-store.ts';
import type { ReadParts } from './parts.ts';

// To fold the journal is to apply its changes in order, from the base on. That tells what the journal believes the
// records to be, which is needed where etcd cannot say: to deduce unseen changes, and to repair.

type Needs = Pick<ReadParts, 'journalStore'>;

/** The revision that each record has where the sealed journal ends. */
export async function foldRevisions(
  { journalStore }: Needs,
  view: JournalView,
  signal?: AbortSignal,
): Promise<Map<string, number>> {
  const state = new Map<string, number>();
  for await (const outline of journalStore.read(view, { signal }, (segment) => segment.outline())) {
    for (const { rev, changes } of outline) {
      for (const { path, deleted } of changes) {
        if (deleted) state.delete(path);
        else state.set(path, rev);
      }
    }
  }
  return state;
}

/** The last version of each path in the sealed journal. A deleted path maps to undefined, and an unknown one is left out. */
export async function foldRecords(
  { journalStore }: Needs,
  view: JournalView,
  paths: ReadonlySet<string>,
  signal?: AbortSignal,
): Promise<Map<string, StoredRecord | undefined>> {
  const records = new Map<string, StoredRecord | undefined>();
  if (paths.size === 0) return records;
  const wanted = (path: string): boolean => paths.has(path) && !records.has(path);
  const query = { under: [...paths], newestFirst: true, signal };
  for await (const segment of journalStore.read(view, query, (opened) => opened)) {
    if (!segment.concerns(wanted)) continue;
    for (const { changes } of (await segment.revisions(wanted)).reverse()) {
      for (const { path, record } of changes) if (wanted(path)) records.set(path, detached(record));
    }
    if (records.size === paths.size) break;
  }
  return records;
}
