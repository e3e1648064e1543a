import type { StoredRecord } from '../../core/codec/envelope.ts';
import { isFault } from '../../core/etcd/errors.ts';
import { packSegment, SEGMENT_BYTES } from '../format/segment.ts';
import type { SegmentSummary } from '../format/summary.ts';
import { JournalChanged } from '../read/journal-store.ts';
import type { EditOptions } from '../seal/editor.ts';
import type { JournalParts } from '../seal/parts.ts';
import { MOST_MERGED } from '../seal/sealer.ts';
import { buildBase } from './base.ts';

type Needs = Pick<JournalParts, 'etcd' | 'layout' | 'catalog' | 'codec' | 'journalStore' | 'editor'>;

/** Roughly what a record adds to a segment's weight, beside its path and its value. */
const RECORD_OVERHEAD = 200;

/**
 * Drops the history up to revision `cut`, which must be sealed, and leaves the base in its place. It works from the
 * oldest segment on, so that a delete is never dropped before the record that it deleted.
 */
export async function trim(parts: Needs, cut: number, options: EditOptions): Promise<void> {
  const { journalStore, editor } = parts;
  const { fence, signal } = options;
  await splitAt(parts, cut, options);
  const { index, state } = await journalStore.view(signal);
  index.checkHistory({ through: cut });

  const isHistory = ({ through }: SegmentSummary): boolean => through > state.horizon.rev;
  let group: SegmentSummary[] = [];
  let kept: StoredRecord[] = [];
  const replaceGroup = async (): Promise<void> => {
    const { through: rev, batch, changes } = group.at(-1)!;
    const isUnchangedBase = group.length === 1 && rev <= state.horizon.rev && kept.length === changes;
    if (isUnchangedBase) return;
    const clock = Math.max(state.horizon.clock, ...group.filter(isHistory).map(({ lastClock }) => lastClock));
    const add = await buildBase(kept, group[0]!.after, { rev, batch, clock });
    await editor.edit(({ state: { horizon } }) => {
      const moved = { horizon: { rev, batch, clock: Math.max(horizon.clock, clock) } };
      return { remove: group, add, state: rev > horizon.rev ? moved : {} };
    }, fence);
    await editor.releaseChunks(group, signal);
  };

  const last = index.lastThrough(cut);
  for (const summary of index.listed({ through: last?.through ?? 0 })) {
    group.push(summary);
    kept = kept.concat(await stillCurrentIn(parts, summary, signal));
    const bytes = kept.reduce((sum, record) => sum + RECORD_OVERHEAD + record.path.length + record.bytes.length, 0);
    if (bytes < SEGMENT_BYTES / 2 && group.length < MOST_MERGED && summary !== last) continue;
    await replaceGroup();
    [group, kept] = [[], []];
  }
}

/** Makes `cut` the end of a segment, if one segment holds changes from both sides of it. */
async function splitAt({ journalStore, editor }: Needs, cut: number, { fence, signal }: EditOptions): Promise<void> {
  const { index, state } = await journalStore.view(signal);
  const summary = index.at(cut);
  if (!summary || summary.through === cut || cut <= state.horizon.rev) return;
  const revisions = await (await journalStore.open(summary, signal)).revisions();
  const early = revisions.filter(({ rev }) => rev <= cut);
  if (early.length === 0) return;
  const add = await Promise.all([
    packSegment({ after: summary.after, through: cut, batch: early.at(-1)!.batch }, early),
    packSegment({ after: cut, through: summary.through, batch: summary.batch }, revisions.slice(early.length)),
  ]);
  await editor.edit(() => ({ remove: [summary], add }), fence);
}

/** The versions in a segment that are still current where the sealed journal ends. */
async function stillCurrentIn(parts: Needs, summary: SegmentSummary, signal?: AbortSignal): Promise<StoredRecord[]> {
  const { etcd, layout, codec, catalog, journalStore } = parts;
  const segment = await journalStore.open(summary, signal);
  const { sealed } = await journalStore.view(signal);
  const lastWritten = new Map<string, number>();
  for (const { rev, changes } of segment.outline()) for (const { path } of changes) lastWritten.set(path, rev);
  // An imported record has its revision in its value.
  const keysOnly = summary.after >= (catalog.format?.importedThrough ?? 0);
  const current = new Map<string, number>();
  await Promise.all(
    Array.from(lastWritten, async ([path, rev]) => {
      const { kv } = await etcd.get({ get: layout.keyOf(path), rev: sealed.rev, keysOnly });
      if (kv && codec.stored(kv).rev === rev) current.set(path, rev);
    }),
  ).catch((error: unknown) => {
    throw isFault(error, 'compacted') ? new JournalChanged() : error;
  });
  if (current.size === 0) return [];
  const revisions = await segment.revisions((path) => current.has(path));
  return revisions.flatMap(({ rev, changes }) =>
    changes.flatMap(({ path, record }) => (record && current.get(path) === rev ? record : [])),
  );
}
