import { hasCode } from '../../errors/index.ts';
import { chunkFolder } from '../core/codec/chunks.ts';
import { chunkRefOf, type StoredRecord } from '../core/codec/envelope.ts';
import type { Position } from '../core/cursor.ts';
import { jsonBytes, type Range, under } from '../core/etcd/types.ts';
import { listOutbox, outboxKey, readOutbox } from '../journal/format/outbox.ts';
import { detached, type PackedSegment, packSegment } from '../journal/format/segment.ts';
import type { Horizon } from '../journal/format/state.ts';
import { segmentFolder } from '../journal/format/summary.ts';
import { believedTime } from '../journal/read/dating.ts';
import { droppableThrough, type JournalView } from '../journal/read/journal-store.ts';
import { recordsAt, type StateParts } from '../journal/read/past-state.ts';
import { buildBase } from '../journal/retain/base.ts';
import { unfinishedDropIn } from '../journal/retain/unfinished-drop.ts';
import type { JournalParts } from '../journal/seal/parts.ts';

type Needs = Pick<JournalParts, StateParts | 'clock' | 'editor'>;

/** The shares of the journal that are tried, until dropping one frees enough. */
const SHARES = [0.5, 0.75, 1];
/** A transaction may have 128 operations. An edit takes two to remove a segment, and one to add a segment. */
const [REMOVED_AT_ONCE, ADDED_AT_ONCE] = [50, 20];

/** The smallest thing that can be dropped: a segment, one revision of a segment, or an outbox entry. */
interface HistoryPiece extends Position {
  clock: number;
  bytes: number;
  chunks: Record<string, number>;
  /** Set for an outbox entry. */
  key?: string;
}

/** How to trim in an etcd that refuses puts. The deletes come first, and the base waits in memory for room. */
export interface DropPlan {
  horizon: Horizon;
  /** What to delete, step by step. If the run is cut short, the next run can tell so from the first step. */
  steps: Range[][];
  base: PackedSegment[];
  /** The base may lack records whose only later change was still unsealed. */
  isBaseUncertain: boolean;
  /** What stays of the segment that the horizon cuts through. */
  rest: PackedSegment | undefined;
}

/** Plans to drop the oldest history, but none that an archive lacks. Undefined if that cannot free `wanted` bytes. */
export async function planDrop(parts: Needs, wanted: number, signal?: AbortSignal): Promise<DropPlan | undefined> {
  const view = await parts.journalStore.view(signal);
  // This fails if a segment is missing, so that nothing is dropped from a damaged journal.
  view.index.find({});
  const pieces = await historyPieces(parts, view, view.state.horizon.rev, signal);
  for (const share of SHARES) {
    const dropped = pieces.slice(0, countFor(pieces, share)).filter(({ rev }) => rev <= droppableThrough(view));
    const last = dropped.at(-1);
    if (!last || last.rev <= view.state.horizon.rev || bytesOf(dropped) < wanted) continue;
    const plan = await dropPlanAt(parts, view, pieces, { rev: last.rev, batch: last.batch, clock: last.clock }, signal);
    if (plan.freed >= wanted) return plan;
  }
  return undefined;
}

/**
 * Plans the rest of a drop that was cut short, if there is one. The base is worked out again from what is left. If the
 * drop may have reached into the outbox, nothing tells how far it came, so all history must go.
 */
export async function planRemainder(
  parts: Needs,
  signal?: AbortSignal,
): Promise<(DropPlan & { dropsMore: boolean }) | undefined> {
  const view = await parts.journalStore.view(signal);
  const horizon = await unfinishedDropIn(parts, view, signal);
  if (!horizon) return undefined;
  const pieces = await historyPieces(parts, view, horizon.rev, signal);
  const isOutboxWhole = view.state.dropping ? view.stateRev > 0 : horizon.rev < view.state.last;
  // With an archive, a drop ends where the archive does, which is never in the outbox.
  if (isOutboxWhole || view.archive)
    return { ...(await dropPlanAt(parts, view, pieces, horizon, signal)), dropsMore: false };
  const now = { ...view.now, clock: Math.max(horizon.clock, pieces.at(-1)?.clock ?? 0) };
  return {
    ...(await dropPlanAt(parts, view, pieces, now, signal)),
    dropsMore: pieces.some(({ rev }) => rev > horizon.rev),
  };
}

async function dropPlanAt(
  parts: Needs,
  view: JournalView,
  pieces: readonly HistoryPiece[],
  horizon: Horizon,
  signal?: AbortSignal,
): Promise<DropPlan & { freed: number }> {
  const { layout } = parts;
  const dropped = pieces.filter(({ rev }) => rev <= horizon.rev);
  const { records, isBaseUncertain } = await recordsOfBase(parts, view, horizon, signal);
  const base = await buildBase(records, 0, horizon);
  const staying = [...pieces.slice(dropped.length), ...base.map(({ summary }) => summary)];
  const needed = new Set(staying.flatMap(({ chunks }) => Object.keys(chunks)));
  const chunks = [...chunksOf(dropped)].filter(([id]) => !needed.has(id));
  const deleted = sum([...dropped.map(({ bytes }) => bytes), ...chunks.map(([, bytes]) => bytes)]);
  const newest = view.index.at(horizon.rev) ?? view.index.lastThrough(horizon.rev);
  const evidence = newest
    ? { start: layout.segments, end: under(segmentFolder(layout, newest)).end }
    : only(layout.journal);
  const steps = [
    view.state.dropping && !newest ? [] : [evidence],
    chunks.map(([id]) => under(chunkFolder(layout, id))),
    dropped.flatMap(({ key }) => (key === undefined ? [] : only(key))),
  ];
  const rest = await restAfter(parts, view, horizon.rev);
  return { horizon, steps, base, isBaseUncertain, rest, freed: deleted - sum(base.map(({ bytes }) => bytes.length)) };
}

/** The records that {@link buildBase} takes. They come from the state, since the old segments may be gone already. */
async function recordsOfBase(
  parts: Needs,
  { sealed, now }: JournalView,
  horizon: Horizon,
  signal?: AbortSignal,
): Promise<{ records: StoredRecord[]; isBaseUncertain: boolean }> {
  const oldRecordsAt = async (position: Position): Promise<StoredRecord[]> => {
    const records: StoredRecord[] = [];
    for await (const page of recordsAt(parts, position, { signal })) {
      for (const record of page) if (record.rev <= horizon.rev) records.push(detached(record)!);
    }
    return records;
  };
  try {
    return { records: await oldRecordsAt(horizon.rev > sealed.rev ? horizon : sealed), isBaseUncertain: false };
  } catch (error) {
    // Once etcd is compacted, undoing the unsealed changes needs the old segments, which an earlier run has deleted.
    if (!hasCode(error, 'CORRUPT') || horizon.rev > sealed.rev) throw error;
    return { records: await oldRecordsAt(now), isBaseUncertain: true };
  }
}

function only(key: string): Range {
  return { start: key, end: `${key}\0` };
}

/** Moves the horizon past what was deleted, and stores the base. */
export async function recordDrop(parts: Needs, { horizon, base, rest }: DropPlan): Promise<void> {
  const { rev, batch, clock } = horizon;
  const sealed = { completeThrough: rev, last: rev, batch, clock };
  const view = await parts.journalStore.view();
  if (view.stateRev === 0) {
    const value = jsonBytes({ ...view.state, ...sealed, horizon });
    await parts.etcd.txn({ success: [{ put: parts.layout.journal, value }] });
  }
  const old = [...view.index.listed({ through: rev })];
  const fresh = [...base];
  // The newest go first, so that the segment which the horizon cuts through is replaced in the same step.
  for (let first = true; first || old.length + fresh.length > 0; first = false) {
    const remove = old.splice(-REMOVED_AT_ONCE);
    const add = [...(first && rest ? [rest] : []), ...(old.length > 0 ? [] : fresh.splice(0, ADDED_AT_ONCE))];
    const dropping = old.length + fresh.length > 0 || undefined;
    await parts.editor.edit(({ state }) => ({
      remove,
      add,
      state: { horizon, dropping, ...(state.completeThrough < rev && sealed) },
    }));
  }
}

/** The journal as pieces, oldest first. The segments up to revision `gone` are not opened. */
async function historyPieces(
  parts: Needs,
  view: JournalView,
  gone: number,
  signal?: AbortSignal,
): Promise<HistoryPiece[]> {
  const { layout, etcd } = parts;
  const pieces: HistoryPiece[] = [];
  for (const summary of view.index.listed({})) {
    const { through: rev, batch, lastClock: clock, bytes, chunks } = summary;
    const whole = { rev, batch, clock, bytes, chunks };
    if (Object.keys(chunks).length === 0 || rev <= gone) {
      pieces.push(whole);
      continue;
    }
    // One small segment may refer to large values that fill most of etcd, so it can be cut at any revision.
    const revisions = await (await parts.journalStore.open(summary, signal)).revisions();
    for (const revision of revisions) {
      const versions = revision.changes.flatMap(({ record, previous }) => [record?.bytes, previous?.bytes]);
      const own =
        revision === revisions.at(-1)
          ? whole
          : { rev: revision.rev, batch: revision.batch, clock: revision.clock, bytes: 0 };
      pieces.push({ ...own, chunks: chunksIn(versions) });
    }
  }
  const sizes = new Map<number, number>();
  for await (const page of etcd.pages(under(layout.outbox), { rev: view.now.rev, limit: 16 }, { signal })) {
    for (const { rev, value } of page) sizes.set(rev, value.length);
  }
  const refs = (await listOutbox(parts, view.now.rev, signal)).filter(({ rev }) => rev > view.sealed.rev);
  let { clock } = view.state;
  for await (const { rev, head, writes } of readOutbox(parts, refs, view.now.rev, signal)) {
    clock = Math.max(clock, believedTime(head.time, parts.clock));
    pieces.push({
      rev,
      batch: head.batch,
      clock,
      bytes: sizes.get(rev) ?? 0,
      chunks: chunksIn(writes.map(({ bytes }) => bytes)),
      key: outboxKey(layout, head.batch),
    });
  }
  return pieces;
}

async function restAfter({ journalStore }: Needs, view: JournalView, cut: number): Promise<PackedSegment | undefined> {
  const summary = view.index.at(cut);
  if (!summary || summary.through === cut) return undefined;
  const segment = await journalStore.open(summary);
  const later = (await segment.revisions()).filter(({ rev }) => rev > cut);
  return packSegment({ ...segment.span, after: cut }, later);
}

/** How many pieces, from the oldest on, make up `share` of the journal's bytes. */
function countFor(pieces: readonly HistoryPiece[], share: number): number {
  const sizes = pieces.map((piece) => bytesOf([piece]));
  let missing = sum(sizes) * share;
  return sizes.findIndex((size) => (missing -= size) <= 0) + 1;
}

function chunksIn(envelopes: readonly (Buffer | undefined)[]): HistoryPiece['chunks'] {
  const refs = envelopes.flatMap((bytes) => (bytes && chunkRefOf(bytes)) ?? []);
  return Object.fromEntries(refs.map(({ id, bytes }) => [id, bytes]));
}

function chunksOf(pieces: readonly HistoryPiece[]): Map<string, number> {
  return new Map(pieces.flatMap(({ chunks }) => Object.entries(chunks)));
}

function bytesOf(pieces: readonly HistoryPiece[]): number {
  return sum([...pieces.map(({ bytes }) => bytes), ...chunksOf(pieces).values()]);
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
