import { readPieces } from '../../core/codec/chunks.ts';
import { under } from '../../core/etcd/types.ts';
import type { CoreParts } from '../../core/parts.ts';
import { decompress, unframe } from '../../journal/format/frame.ts';
import type { RevisionRange } from '../../journal/format/revision.ts';
import { type PackedSegment, packSegment, Segment } from '../../journal/format/segment.ts';
import { decodeSummary, segmentFolder } from '../../journal/format/summary.ts';
import { spanOfTable } from '../../journal/format/table.ts';
import type { JournalView } from '../../journal/read/journal-store.ts';

type Needs = Pick<CoreParts, 'etcd' | 'layout'>;

/** What is wrong with the list of segments. */
export interface IndexFaults {
  /** The etcd keys of summaries that fail their checksum. */
  unreadable: string[];
  /** Sound segments that lack a summary, each with a new one. */
  unlisted: PackedSegment[];
  /** History that no segment covers, listed or not. */
  holes: RevisionRange[];
  /** The summaries do not add up to the journal's digest. */
  mismatch: boolean;
}

export async function inspectIndex(parts: Needs, view: JournalView, signal?: AbortSignal): Promise<IndexFaults> {
  const { etcd, layout } = parts;
  const unreadable: string[] = [];
  for await (const page of etcd.pages(under(layout.index), {}, { signal })) {
    for (const { key, value } of page) if (!decodeSummary(value)) unreadable.push(key);
  }
  const mismatch = view.index.digest !== view.state.digest;
  const unlisted = mismatch ? await findUnlisted(parts, view, signal) : [];
  const covered = [...view.index.listed({}), ...unlisted.map(({ summary }) => summary)].sort(
    (a, b) => a.through - b.through,
  );
  const { horizon, last } = view.state;
  const holes: RevisionRange[] = [];
  let reached = horizon.rev;
  for (const { after, through } of [...covered, { after: last, through: last }]) {
    if (after > reached) holes.push({ after: reached, through: after });
    reached = Math.max(reached, through);
  }
  return { unreadable, unlisted, holes, mismatch };
}

/** Finds sound segments that have no summary. A segment's key holds its checksum, and the segment states its range. */
async function findUnlisted(parts: Needs, view: JournalView, signal?: AbortSignal): Promise<PackedSegment[]> {
  const { etcd, layout } = parts;
  const folders = new Set<string>();
  for await (const page of etcd.pages(under(layout.segments), { keysOnly: true }, { signal })) {
    for (const { key } of page) folders.add(key.replace(/[^/]*$/, ''));
  }
  for (const summary of view.index.listed({})) folders.delete(segmentFolder(layout, summary));
  const taken: RevisionRange[] = [...view.index.listed({}), { after: view.state.last, through: Infinity }];
  const found: PackedSegment[] = [];
  for (const folder of folders) {
    const bytes = await readPieces(etcd, folder, Number.parseInt(folder.split('-').at(-1)!, 16), { signal });
    if (!bytes) continue;
    const [table, values] = await Promise.all(unframe(bytes).map((part) => decompress(part)));
    const span = spanOfTable(table!);
    // A segment that overlaps another was staged for an edit that never landed.
    if (taken.some(({ after, through }) => after < span.through && span.after < through)) continue;
    taken.push(span);
    const segment = new Segment(bytes, { ...span, rawBytes: table!.length + values!.length });
    found.push(await packSegment(span, await segment.revisions()));
  }
  return found;
}
