import { dropChunks } from '../codec/chunks.ts';
import type { Context } from '../context.ts';
import { isFault } from '../etcd/errors.ts';
import type { Check } from '../etcd/types.ts';
import { allSegments, type Log, type LogView, Overtaken, segmentsBetween } from './log.ts';
import { type Revision, weightOf } from './revision.ts';
import { MOST_MERGED } from './sealer.ts';
import { encodeSegment, SEGMENT_BYTES } from './segment.ts';
import { everything, type Summary } from './summary.ts';

/** Who changes the journal. */
export interface Editor {
  context: Context;
  log: Log;
  fence?: Check | undefined;
  signal?: AbortSignal | undefined;
}

/**
 * Drops the history up to revision `cut`, which must be sealed. What stays of it is the base: the changes that are still
 * their record's last. It works from the oldest segment on, so that at no step is a delete gone before what it deleted.
 */
export async function trim(editor: Editor, cut: number): Promise<void> {
  const { log, signal } = editor;
  await splitAt(editor, await log.view(signal), cut);
  const view = await log.view(signal);
  segmentsBetween(view, 0, cut, everything);
  let group: Summary[] = [];
  let kept: Revision[] = [];
  let weight = 0;
  const old = view.segments.filter(({ through }) => through <= cut);
  for (const summary of old) {
    const survivors = await survivorsOf(editor, summary);
    group.push(summary);
    kept = kept.concat(survivors);
    weight += survivors.reduce((sum, revision) => sum + weightOf(revision), 0);
    if (weight < SEGMENT_BYTES / 2 && group.length < MOST_MERGED && summary !== old.at(-1)) continue;
    await replaceWithBase(editor, view, group, kept);
    [group, kept, weight] = [[], [], 0];
  }
}

/** Makes `cut` the end of a segment, if changes lie on both sides of it in one. */
async function splitAt({ log, fence, signal }: Editor, view: LogView, cut: number): Promise<void> {
  const summary = view.segments.find(({ after, through }) => after < cut && cut < through);
  if (!summary || cut <= view.state.horizon.rev) return;
  const revisions = await (await log.open(summary, signal)).revisions();
  const early = revisions.filter(({ rev }) => rev <= cut);
  if (early.length === 0) return;
  const add = await Promise.all([
    encodeSegment({ after: summary.after, through: cut, batch: early.at(-1)!.batch }, early),
    encodeSegment({ after: cut, through: summary.through, batch: summary.batch }, revisions.slice(early.length)),
  ]);
  await log.edit(() => ({ remove: [summary], add }), fence);
}

/** The segment's changes that are still current where the sealed journal ends, without their previous values. */
async function survivorsOf({ context, log, signal }: Editor, summary: Summary): Promise<Revision[]> {
  const { points, layout, codec, catalog } = context;
  const segment = await log.open(summary, signal);
  const { sealed } = await log.view(signal);
  const last = new Map<string, number>();
  for (const { rev, changes } of segment.outline()) for (const { path } of changes) last.set(path, rev);
  // An imported record has its revision in its value.
  const keysOnly = summary.after >= (catalog.format?.importedThrough ?? 0);
  const current = new Map<string, number>();
  await Promise.all(
    Array.from(last, async ([path, rev]) => {
      const { kv } = await points.get({ get: layout.keyOf(path), rev: sealed.rev, keysOnly });
      if (kv && codec.stored(kv).rev === rev) current.set(path, rev);
    }),
  ).catch((error: unknown) => {
    throw isFault(error, 'compacted') ? new Overtaken() : error;
  });
  if (current.size === 0) return [];
  return (await segment.revisions((path) => current.has(path)))
    .map((revision) => ({
      ...revision,
      gaps: undefined,
      changes: revision.changes
        .filter(({ path }) => current.get(path) === revision.rev)
        .map((change) => ({ ...change, previous: undefined })),
    }))
    .filter(({ changes }) => changes.length > 0);
}

async function replaceWithBase(editor: Editor, before: LogView, group: Summary[], kept: Revision[]): Promise<void> {
  const { through, batch, lastClock, changes } = group.at(-1)!;
  const keptChanges = kept.reduce((sum, revision) => sum + revision.changes.length, 0);
  if (group.length === 1 && through <= before.state.horizon.rev && keptChanges === changes) return;
  const add = kept.length > 0 ? [await encodeSegment({ after: group[0]!.after, through, batch }, kept)] : [];
  await editor.log.edit(({ state: { horizon } }) => {
    const clock = Math.max(horizon.clock, lastClock, ...group.map((summary) => summary.lastClock));
    return { remove: group, add, state: through > horizon.rev ? { horizon: { rev: through, batch, clock } } : {} };
  }, editor.fence);
  await releaseChunks(editor, group);
}

/** Deletes the large values that only these segments, now replaced, referred to. */
export async function releaseChunks({ context, log, signal }: Editor, replaced: readonly Summary[]): Promise<void> {
  const ids = new Set(replaced.flatMap(({ chunks }) => Object.keys(chunks)));
  if (ids.size === 0) return;
  for (const { chunks } of allSegments(await log.view(signal))) for (const id of Object.keys(chunks)) ids.delete(id);
  for (const id of ids) await dropChunks(context.etcd, context.layout, id);
}
