import { hasCode } from '../../../errors/index.ts';
import { chunkFolder, readPieces } from '../../core/codec/chunks.ts';
import { under } from '../../core/etcd/types.ts';
import type { CallOptions } from '../../core/options.ts';
import { decodeOutbox } from '../../journal/format/outbox.ts';
import {
  JournalChanged,
  JournalStore,
  type JournalView,
  retryIfJournalChanges,
} from '../../journal/read/journal-store.ts';
import type { ReadParts } from '../../journal/read/parts.ts';
import type { StateParts } from '../../journal/read/past-state.ts';
import { type IndexFaults, inspectIndex } from './inspect-index.ts';
import { JournalCheck } from './journal-check.ts';

type Needs = Pick<ReadParts, StateParts | 'catalog' | 'reader'>;

/** What `verify` takes. */
export interface VerifyOptions extends CallOptions {
  /** Counts segments, and then the archive's files. It starts over for each pass of a repair. */
  onProgress?: (progress: { done: number; total: number }) => void;
  /** Mend what can be. No record is ever changed: the state is taken to be right. */
  repair?: boolean;
}

/** Everything that is found by reading the whole registry. */
export interface Inspection {
  view: JournalView;
  index: IndexFaults;
  check: JournalCheck;
  /** The etcd keys of outbox entries that cannot be read. */
  outbox: string[];
  /** Versions whose large value is damaged or missing. */
  chunks: { path: string; rev: number }[];
}

/** Whether the journal itself is damaged, whatever it says of the records. */
export function isDamaged({ index, check, outbox }: Omit<Inspection, 'chunks'>): boolean {
  return index.mismatch || [index.unreadable, index.holes, check.damaged, outbox].some(({ length }) => length > 0);
}

export function inspect(parts: Needs, { signal, onProgress }: VerifyOptions): Promise<Inspection> {
  return retryIfJournalChanges(async () => {
    // The connection's own store remembers summaries, and so would not notice that one has since been damaged.
    const fresh = new JournalStore(parts);
    const check = new JournalCheck(parts, signal);
    const view = await check.foldSegments(fresh, onProgress);
    const found = {
      view,
      check,
      index: await inspectIndex(parts, view, signal),
      outbox: await damagedOutbox(parts, signal),
    };
    // Segments that lack only their summaries would make the journal seem to differ from the state.
    if (found.index.unlisted.length === 0) {
      await check.compare(view).catch((error: unknown) => {
        if (!(hasCode(error, 'CORRUPT') && isDamaged(found))) throw error;
      });
    }
    const chunks: Inspection['chunks'] = [];
    for (const { ref, path, rev } of check.chunks.values()) {
      const body = await readPieces(parts.etcd, chunkFolder(parts.layout, ref.id), ref.crc, { signal });
      if (!body) chunks.push({ path, rev });
    }
    // A trim or a purge takes large values with it.
    const { horizon, floor } = (await fresh.view(signal)).state;
    if (chunks.length > 0 && (horizon.rev !== view.state.horizon.rev || floor !== view.state.floor))
      throw new JournalChanged();
    return { ...found, chunks };
  });
}

async function damagedOutbox({ etcd, layout }: Needs, signal?: AbortSignal): Promise<string[]> {
  const keys: string[] = [];
  for await (const page of etcd.pages(under(layout.outbox), { limit: 16 }, { signal })) {
    for (const kv of page) await decodeOutbox(kv).catch(() => keys.push(kv.key));
  }
  return keys;
}
