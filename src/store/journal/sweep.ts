import { parseOwn } from '../catalog/format.ts';
import { chunkFolder } from '../codec/chunks.ts';
import { type Check, jsonBytes, type Kv, under } from '../etcd/types.ts';
import { allSegments, type LogView, segmentFolder } from './log.ts';
import type { Editor } from './trim.ts';

/** Far longer than any write can be in doubt, or take to follow its staged chunks. */
const SWEEP_EVERY_MS = 3_600_000;
const DELETES_PER_REQUEST = 100;

/** Left by each sweep: its revision and time, and the revision of the sweep before it. */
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
export async function sweep(editor: Editor): Promise<void> {
  const { context, log, fence, signal } = editor;
  const { etcd, layout, points } = context;
  const key = `${layout.notes}sweep`;
  const { kv, rev } = await points.get({ get: key });
  const mark = kv && parseOwn<Mark>(kv);
  const elapsed = Date.now() - (mark?.time ?? 0);
  if (Math.abs(elapsed) < SWEEP_EVERY_MS) return;
  // A mark from the future says nothing of age, so the count starts over.
  const last = elapsed > 0 ? mark : undefined;
  if (last) {
    const view = await log.view(signal);
    // A chunk that an unsealed write refers to is in no segment yet.
    if (view.sealed.rev < Math.min(view.headRev, last.rev)) return;
    await collect(editor, view, last.earlier);
  }
  const value = jsonBytes({ rev, time: Date.now(), earlier: last?.rev ?? 0 } satisfies Mark);
  const marked = await etcd.txn({
    checks: [unchanged({ key, rev: kv?.rev ?? 0 }), ...(fence ? [fence] : [])],
    success: [{ put: key, value }],
  });
  if (marked.succeeded) context.ownCommits.add(marked.rev);
}

/** Deletes what was last written at or before revision `stale`, and is not in use. */
async function collect(
  { context: { etcd, layout }, fence, signal }: Editor,
  view: LogView,
  stale: number,
): Promise<void> {
  const used = new Set(
    allSegments(view).flatMap((summary) => [
      segmentFolder(layout, summary),
      ...Object.keys(summary.chunks).map((id) => chunkFolder(layout, id)),
    ]),
  );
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
