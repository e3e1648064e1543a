import { parseOwn } from '../catalog/format.ts';
import { jsonBytes, type Kv, under } from '../etcd/types.ts';
import { allSegments, segmentFolder } from './log.ts';
import type { Editor } from './trim.ts';

/** Far longer than any write can be in doubt, or take to follow its staged chunks. */
export const SWEEP_AGE_MS = 3_600_000;
const DELETES_PER_REQUEST = 100;

interface Mark {
  rev: number;
  time: number;
}

/**
 * Collects what writers and keepers left behind: idle lanes, and chunks and pieces that were staged but never used.
 * Age is told by revision: each sweep leaves a mark, and the next, an hour later, collects what is older than that.
 */
export async function sweep({ context, log, fence, signal }: Editor, age = SWEEP_AGE_MS): Promise<void> {
  const { etcd, layout, points } = context;
  const key = `${layout.notes}sweep`;
  const { kv, rev } = await points.get({ get: key });
  const mark = kv && parseOwn<Mark>(kv);
  if (mark && Math.abs(Date.now() - mark.time) < age) return;
  const view = await log.view(signal);
  const fenced = fence ? [fence] : [];
  // A chunk that an unsealed write refers to is in no segment yet.
  if (mark && view.sealed.rev < view.headRev && view.state.clock < mark.time + age / 2) return;
  if (mark) {
    const used = new Set(
      allSegments(view).flatMap((summary) => [
        segmentFolder(layout, summary),
        ...Object.keys(summary.chunks).map((id) => `${layout.chunks}${id}/`),
      ]),
    );
    const isLitter = (found: Kv): boolean => found.rev <= mark.rev && !used.has(found.key.replace(/[^/]*$/, ''));
    for (const folder of [layout.lanes, layout.chunks, layout.segments]) {
      for await (const page of etcd.pages(under(folder), { keysOnly: true }, { signal })) {
        for (const litter = page.filter(isLitter); litter.length > 0;) {
          const some = litter.splice(0, DELETES_PER_REQUEST);
          const unchanged = some.map((found) => ({ key: found.key, is: 'rev' as const, value: found.rev }));
          await etcd.txn({ checks: [...fenced, ...unchanged], success: some.map((found) => ({ delete: found.key })) });
        }
      }
    }
  }
  await etcd.txn({
    checks: fenced,
    success: [{ put: key, value: jsonBytes({ rev, time: Date.now() } satisfies Mark) }],
  });
}
