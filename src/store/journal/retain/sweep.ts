import { parseBookkeeping } from '../../core/catalog/format.ts';
import { chunkFolder } from '../../core/codec/chunks.ts';
import { type Check, jsonBytes, type Kv, under } from '../../core/etcd/types.ts';
import { SWEEP } from '../../core/layout.ts';
import { segmentFolder } from '../format/summary.ts';
import type { JournalView } from '../read/journal-store.ts';
import type { EditOptions } from '../seal/editor.ts';
import type { JournalParts } from '../seal/parts.ts';

type Needs = Pick<JournalParts, 'etcd' | 'layout' | 'journalStore' | 'ownCommits'>;

/** This is far longer than a write can be in doubt, or can take to follow its staged chunks. */
const SWEEP_EVERY_MS = 3_600_000;
const DELETES_PER_REQUEST = 100;

/** The note that each sweep leaves: its revision and time, and the revision of the sweep before it. */
interface Mark {
  rev: number;
  time: number;
  earlier: number;
}

/**
 * Collects what writers and keepers left behind: idle lanes, and chunks and pieces that were staged but never used.
 * Age is told by revision. A sweep collects only what is older than the sweep before last, so that a keeper whose
 * clock is ahead of its predecessor's still waits out one whole period.
 */
export async function sweep(parts: Needs, options: EditOptions): Promise<void> {
  const { etcd, layout, journalStore, ownCommits } = parts;
  const { fence, signal } = options;
  const key = layout.notes + SWEEP;
  const { kv, rev } = await etcd.get({ get: key });
  const mark = kv && parseBookkeeping<Mark>(kv);
  const elapsed = Date.now() - (mark?.time ?? 0);
  if (Math.abs(elapsed) < SWEEP_EVERY_MS) return;
  // A mark from the future says nothing of age, so the count starts over.
  const last = elapsed > 0 ? mark : undefined;
  if (last) {
    const view = await journalStore.view(signal);
    // A chunk that an unsealed write refers to is in no segment yet.
    if (view.sealed.rev < Math.min(view.headRev, last.rev)) return;
    await collect(parts, view, last.earlier, options);
  }
  const value = jsonBytes({ rev, time: Date.now(), earlier: last?.rev ?? 0 } satisfies Mark);
  const marked = await etcd.txn({
    checks: [unchanged({ key, rev: kv?.rev ?? 0 }), ...(fence ? [fence] : [])],
    success: [{ put: key, value }],
  });
  if (marked.succeeded) ownCommits.add(marked.rev);
}

/** Deletes what was last written at or before revision `stale`, and is not in use. */
async function collect(
  { etcd, layout }: Needs,
  view: JournalView,
  stale: number,
  { fence, signal }: EditOptions,
): Promise<void> {
  const used = new Set<string>();
  for (const summary of view.index.find({})) {
    used.add(segmentFolder(layout, summary));
    for (const id of Object.keys(summary.chunks)) used.add(chunkFolder(layout, id));
  }
  const isLitter = ({ key, rev }: Kv): boolean => rev <= stale && !used.has(key.slice(0, key.lastIndexOf('/') + 1));
  for (const folder of [layout.lanes, layout.chunks, layout.segments]) {
    for await (const page of etcd.pages(under(folder), { keysOnly: true }, { signal })) {
      for (const litter = page.filter(isLitter); litter.length > 0;) {
        const some = litter.splice(0, DELETES_PER_REQUEST);
        const checks = [...some.map(unchanged), ...(fence ? [fence] : [])];
        await etcd.txn({ checks, success: some.map(({ key }) => ({ delete: key })) });
      }
    }
  }
}

function unchanged({ key, rev }: Pick<Kv, 'key' | 'rev'>): Check {
  return { key, is: 'rev', value: rev };
}
