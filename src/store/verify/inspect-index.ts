import { readPieces } from '../codec/chunks.ts';
import type { Context } from '../context.ts';
import { under } from '../etcd/types.ts';
import { decompress, unframe } from '../journal/frame.ts';
import { digestOf, type LogView, segmentFolder } from '../journal/log.ts';
import { type EncodedSegment, encodeSegment, Segment } from '../journal/segment.ts';
import { decodeSummary } from '../journal/summary.ts';
import { type Span, spanOf } from '../journal/table.ts';

/** The revisions after `after`, up to `through`. */
export type Stretch = Pick<Span, 'after' | 'through'>;

/** What is wrong with the list of segments. */
export interface IndexFaults {
  /** The etcd keys of summaries that fail their checksum. */
  unreadable: string[];
  /** Sound segments that lack a summary, each with a new one. */
  unlisted: EncodedSegment[];
  /** History that no segment covers, listed or not. */
  holes: Stretch[];
  /** The summaries do not add up to the journal's digest. */
  mismatch: boolean;
}

export async function inspectIndex(context: Context, view: LogView, signal?: AbortSignal): Promise<IndexFaults> {
  const { etcd, layout } = context;
  const unreadable: string[] = [];
  for await (const page of etcd.pages(under(layout.index), {}, { signal })) {
    for (const { key, value } of page) if (!decodeSummary(value)) unreadable.push(key);
  }
  const mismatch = digestOf(view.segments) !== view.state.digest;
  const unlisted = mismatch ? await findUnlisted(context, view, signal) : [];
  const covered = [...view.segments, ...unlisted.map(({ summary }) => summary)].sort((a, b) => a.through - b.through);
  const { horizon, last } = view.state;
  const holes: Stretch[] = [];
  let reached = horizon.rev;
  for (const { after, through } of [...covered, { after: last, through: last }]) {
    if (after > reached) holes.push({ after: reached, through: after });
    reached = Math.max(reached, through);
  }
  return { unreadable, unlisted, holes, mismatch };
}

/** A segment's folder is named by its checksum, and it states its own span, so it needs no summary to be trusted. */
async function findUnlisted(context: Context, view: LogView, signal?: AbortSignal): Promise<EncodedSegment[]> {
  const { etcd, layout } = context;
  const folders = new Set<string>();
  for await (const page of etcd.pages(under(layout.segments), { keysOnly: true }, { signal })) {
    for (const { key } of page) folders.add(key.replace(/[^/]*$/, ''));
  }
  for (const summary of view.segments) folders.delete(segmentFolder(layout, summary));
  const taken: Stretch[] = [...view.segments, { after: view.state.last, through: Infinity }];
  const found: EncodedSegment[] = [];
  for (const folder of folders) {
    const bytes = await readPieces(etcd, folder, Number.parseInt(folder.split('-').at(-1)!, 16), { signal });
    if (!bytes) continue;
    const [table, values] = await Promise.all(unframe(bytes).map((part) => decompress(part)));
    const span = spanOf(table!);
    // One that overlaps another was staged for an edit that never landed.
    if (taken.some(({ after, through }) => after < span.through && span.after < through)) continue;
    taken.push(span);
    const segment = new Segment(bytes, { ...span, rawBytes: table!.length + values!.length });
    found.push(await encodeSegment(span, await segment.revisions()));
  }
  return found;
}
