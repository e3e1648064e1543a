import { chunkFolder } from '../codec/chunks.ts';
import { chunkRefOf } from '../codec/envelope.ts';
import type { Position } from '../cursor.ts';
import type { Engine } from '../engine.ts';
import { jsonBytes, type Range, under } from '../etcd/types.ts';
import { believed } from '../journal/dating.ts';
import { unfinishedDropIn } from '../journal/dropping.ts';
import { allSegments, type LogView, segmentFolder } from '../journal/log.ts';
import { listOutbox, outboxKey, readOutbox } from '../journal/outbox.ts';
import { type EncodedSegment, encodeSegment } from '../journal/segment.ts';
import type { JournalState } from '../journal/state.ts';
import { type Base, baseAt } from './base.ts';

/** The shares of the journal that are tried, until dropping one frees enough. */
const SHARES = [0.5, 0.75, 1];
/** An edit has 128 operations: two for each segment that it removes, one for each that it adds. */
const [REMOVED_AT_ONCE, ADDED_AT_ONCE] = [50, 20];

/** A segment, a revision in one, or an outbox entry. */
interface Part extends Position {
  clock: number;
  bytes: number;
  chunks: Record<string, number>;
  /** Set for an outbox entry. */
  key?: string;
}

/** A trim for an etcd that takes no puts: its deletes come first, and the base waits in memory until there is room. */
export interface Shedding {
  horizon: JournalState['horizon'];
  /** What to delete, one step after another. The first step leaves the evidence by which a later run goes on. */
  steps: Range[][];
  base: Base;
  /** What stays of the segment that the horizon cuts through. */
  rest: EncodedSegment | undefined;
}

/** Plans to drop the oldest history. Undefined if not even all of it would free `wanted` bytes. */
export async function planShedding(
  engine: Engine,
  wanted: number,
  signal?: AbortSignal,
): Promise<Shedding | undefined> {
  const view = await engine.journal.log.view(signal);
  allSegments(view);
  const parts = await partsOf(engine, view, view.state.horizon.rev, signal);
  for (const share of SHARES) {
    const dropped = parts.slice(0, countFor(parts, share));
    const last = dropped.at(-1);
    if (!last || last.rev <= view.state.horizon.rev || bytesOf(dropped) < wanted) continue;
    const shedding = await sheddingAt(
      engine,
      view,
      parts,
      { rev: last.rev, batch: last.batch, clock: last.clock },
      signal,
    );
    if (shedding.freed >= wanted) return shedding;
  }
  return undefined;
}

/**
 * Plans the rest of a drop that was cut short. Undefined if none was. The base that was in memory is worked out again
 * from the history that is left. If the drop may have reached into the outbox, nothing tells how far, and all must go.
 */
export async function planRemainder(
  engine: Engine,
  signal?: AbortSignal,
): Promise<(Shedding & { dropsMore: boolean }) | undefined> {
  const view = await engine.journal.log.view(signal);
  const horizon = await unfinishedDropIn(engine.context, view, signal);
  if (!horizon) return undefined;
  const parts = await partsOf(engine, view, horizon.rev, signal);
  const isOutboxWhole = view.state.dropping ? view.stateRev > 0 : horizon.rev < view.state.last;
  if (isOutboxWhole) return { ...(await sheddingAt(engine, view, parts, horizon, signal)), dropsMore: false };
  const now = { ...view.now, clock: Math.max(horizon.clock, parts.at(-1)?.clock ?? 0) };
  return {
    ...(await sheddingAt(engine, view, parts, now, signal)),
    dropsMore: parts.some(({ rev }) => rev > horizon.rev),
  };
}

async function sheddingAt(
  engine: Engine,
  view: LogView,
  parts: readonly Part[],
  horizon: Shedding['horizon'],
  signal?: AbortSignal,
): Promise<Shedding & { freed: number }> {
  const { layout } = engine.context;
  const dropped = parts.filter(({ rev }) => rev <= horizon.rev);
  const base = await baseAt(engine, view, horizon, signal);
  const staying = [...parts.slice(dropped.length), ...base.segments.map(({ summary }) => summary)];
  const needed = new Set(staying.flatMap(({ chunks }) => Object.keys(chunks)));
  const chunks = [...chunksOf(dropped)].filter(([id]) => !needed.has(id));
  const deleted = sum([...dropped.map(({ bytes }) => bytes), ...chunks.map(([, bytes]) => bytes)]);
  const newest = view.segments.findLast(({ after }) => after < horizon.rev);
  const evidence = newest
    ? { start: layout.segments, end: under(segmentFolder(layout, newest)).end }
    : only(layout.journal);
  const steps = [
    view.state.dropping && !newest ? [] : [evidence],
    chunks.map(([id]) => under(chunkFolder(layout, id))),
    dropped.flatMap(({ key }) => (key === undefined ? [] : only(key))),
  ];
  const rest = await restAfter(engine, view, horizon.rev);
  return { horizon, steps, base, rest, freed: deleted - sum(base.segments.map(({ bytes }) => bytes.length)) };
}

function only(key: string): Range {
  return { start: key, end: `${key}\0` };
}

/** Moves the horizon past what was deleted, and stores the base. */
export async function recordShedding(
  { context, journal: { log } }: Engine,
  { horizon, base, rest }: Shedding,
): Promise<void> {
  const { rev, batch, clock } = horizon;
  const sealed = { completeThrough: rev, last: rev, batch, clock };
  const view = await log.view();
  if (view.stateRev === 0) {
    const value = jsonBytes({ ...view.state, ...sealed, horizon });
    await context.etcd.txn({ success: [{ put: context.layout.journal, value }] });
  }
  const old = view.segments.filter(({ after }) => after < rev);
  const fresh = [...base.segments];
  // The newest go first, so that the segment which the horizon cuts through is replaced in the same step.
  for (let first = true; first || old.length + fresh.length > 0; first = false) {
    const remove = old.splice(-REMOVED_AT_ONCE);
    const add = [...(first && rest ? [rest] : []), ...(old.length > 0 ? [] : fresh.splice(0, ADDED_AT_ONCE))];
    const dropping = old.length + fresh.length > 0 || undefined;
    await log.edit(({ state }) => ({
      remove,
      add,
      state: { horizon, dropping, ...(state.completeThrough < rev && sealed) },
    }));
  }
}

/** The segments up to revision `gone` are not read. */
async function partsOf(
  { context, journal }: Engine,
  view: LogView,
  gone: number,
  signal?: AbortSignal,
): Promise<Part[]> {
  const { layout, etcd } = context;
  const parts: Part[] = [];
  for (const summary of view.segments) {
    const { through: rev, batch, lastClock: clock, bytes, chunks } = summary;
    const whole = { rev, batch, clock, bytes, chunks };
    if (Object.keys(chunks).length === 0 || rev <= gone) {
      parts.push(whole);
      continue;
    }
    // One small segment may refer to large values that fill most of etcd, so it can be cut at any revision.
    const revisions = await (await journal.log.open(summary, signal)).revisions();
    for (const revision of revisions) {
      const versions = revision.changes.flatMap(({ record, previous }) => [record?.bytes, previous?.bytes]);
      const own =
        revision === revisions.at(-1)
          ? whole
          : { rev: revision.rev, batch: revision.batch, clock: revision.clock, bytes: 0 };
      parts.push({ ...own, chunks: chunksIn(versions) });
    }
  }
  const sizes = new Map<number, number>();
  for await (const page of etcd.pages(under(layout.outbox), { rev: view.now.rev, limit: 16 }, { signal })) {
    for (const { rev, value } of page) sizes.set(rev, value.length);
  }
  const refs = (await listOutbox(context, view.now.rev, signal)).filter(({ rev }) => rev > view.sealed.rev);
  let { clock } = view.state;
  for await (const { rev, head, writes } of readOutbox(context, refs, view.now.rev, signal)) {
    clock = Math.max(clock, believed(head.time, context.clock));
    parts.push({
      rev,
      batch: head.batch,
      clock,
      bytes: sizes.get(rev) ?? 0,
      chunks: chunksIn(writes.map(({ bytes }) => bytes)),
      key: outboxKey(layout, head.batch),
    });
  }
  return parts;
}

async function restAfter({ journal }: Engine, view: LogView, cut: number): Promise<EncodedSegment | undefined> {
  const summary = view.segments.find(({ after, through }) => after < cut && cut < through);
  if (!summary) return undefined;
  const segment = await journal.log.open(summary);
  const later = (await segment.revisions()).filter(({ rev }) => rev > cut);
  return encodeSegment({ ...segment.span, after: cut }, later);
}

/** How many parts, from the oldest on, make up `share` of the journal's bytes. */
function countFor(parts: readonly Part[], share: number): number {
  const sizes = parts.map((part) => bytesOf([part]));
  let missing = sum(sizes) * share;
  return sizes.findIndex((size) => (missing -= size) <= 0) + 1;
}

function chunksIn(envelopes: readonly (Buffer | undefined)[]): Part['chunks'] {
  const refs = envelopes.flatMap((bytes) => (bytes && chunkRefOf(bytes)) ?? []);
  return Object.fromEntries(refs.map(({ id, bytes }) => [id, bytes]));
}

function chunksOf(parts: readonly Part[]): Map<string, number> {
  return new Map(parts.flatMap(({ chunks }) => Object.entries(chunks)));
}

function bytesOf(parts: readonly Part[]): number {
  return sum([...parts.map(({ bytes }) => bytes), ...chunksOf(parts).values()]);
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
