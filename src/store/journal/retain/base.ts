import type { StoredRecord } from '../../core/codec/envelope.ts';
import { emptyRevision, type Revision } from '../format/revision.ts';
import type { PackedSegment } from '../format/segment.ts';
import { Segmenter } from '../format/segmenter.ts';
import type { Horizon } from '../format/state.ts';

/**
 * Builds segments of the base, which stands for history that was dropped. The base holds the records that were last
 * written at or before the horizon, and are still current where the sealed journal ends. Each record is stored as the
 * change that made it, with no previous value. Base and history together therefore fold to the current state.
 *
 * `records` are those records, or all of them that were written after `after`. They may come in any order.
 */
export async function buildBase(
  records: readonly StoredRecord[],
  after: number,
  horizon: Horizon,
): Promise<PackedSegment[]> {
  const { batch, clock } = horizon;
  const time = new Date(clock).toISOString();
  const revisions: Revision[] = [];
  for (const record of records.toSorted((a, b) => a.rev - b.rev)) {
    const { path, rev } = record;
    if (revisions.at(-1)?.rev !== rev) revisions.push({ ...emptyRevision({ rev, batch }), time, clock });
    revisions.at(-1)!.changes.push({ path, record, previous: undefined });
  }
  const segmenter = new Segmenter(after);
  const segments: (PackedSegment | undefined)[] = [];
  for (const revision of revisions) segments.push(await segmenter.add(revision));
  return [...segments, await segmenter.flush()].filter((segment) => segment !== undefined);
}
