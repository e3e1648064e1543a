import { chunkFolder } from '../codec/chunks.ts';
import { chunkRefOf } from '../codec/envelope.ts';
import type { Position } from '../cursor.ts';
import type { Engine } from '../engine.ts';
import { under } from '../etcd/types.ts';
import { allSegments, type LogView, segmentFolder } from '../journal/log.ts';
import { listOutbox, outboxKey, readOutbox } from '../journal/outbox.ts';
import { progress, type Revision } from '../journal/revision.ts';
import { detached, type EncodedSegment, encodeSegment } from '../journal/segment.ts';
import { recordsAt } from './records.ts';
import { Segmenter } from './segmenter.ts';

/** The shares of the journal that are tried, until dropping one frees enough. */
const SHARES = [0.5, 0.75, 1];
/** An edit has 128 operations: two for each segment that it removes, one for each that it adds. */
const [REMOVED_AT_ONCE, ADDED_AT_ONCE] = [50, 20];

/** A segment, a revision in one, or an outbox entry. */
interface Part extends Position {
  clock: number;
  bytes: number;
  chunks: Record<string, number>;
  /** Its etcd keys begin with this. */
  folder?: string;
}

/** A trim for an etcd that takes no puts: its deletes come first, and the base waits in memory until there is room. */
export interface Shedding {
  horizon: Position & { clock: number };
  /** The etcd keys to delete begin with these. */
  folders: string[];
  base: EncodedSegment[];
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
  const parts = await partsOf(engine, view, signal);
  for (const share of SHARES) {
    const count = countFor(parts, share);
    const dropped = parts.slice(0, count);
    const last = dropped.at(-1);
    if (!last || last.rev <= view.state.horizon.rev || bytesOf(dropped) < wanted) continue;
    const horizon = { rev: last.rev, batch: last.batch, clock: last.clock };
    const base = await baseAt(engine, horizon, signal);
    const staying = [...parts.slice(count), ...base.map(({ summary }) => summary)];
    const needed = new Set(staying.flatMap(({ chunks }) => Object.keys(chunks)));
    const chunks = [...chunksOf(dropped)].filter(([id]) => !needed.has(id));
    const freed = sum([...dropped.map(({ bytes }) => bytes), ...chunks.map(([, bytes]) => bytes)]);
    if (freed - sum(base.map(({ bytes }) => bytes.length)) < wanted) continue;
    const folders = [
      ...dropped.flatMap(({ folder }) => folder ?? []),
      ...chunks.map(([id]) => chunkFolder(engine.context.layout, id)),
    ];
    return { horizon, folders, base, rest: await restAfter(engine, view, horizon.rev) };
  }
  return undefined;
}

/** Moves the horizon past what was deleted, and stores the base. */
export async function recordShedding({ journal: { log } }: Engine, { horizon, base, rest }: Shedding): Promise<void> {
  const { rev, batch, clock } = horizon;
  const old = (await log.view()).segments.filter(({ through }) => through <= (rest?.summary.through ?? rev));
  const fresh = rest ? [rest, ...base] : [...base];
  do {
    const remove = old.splice(0, REMOVED_AT_ONCE);
    const add = old.length > 0 ? [] : fresh.splice(0, ADDED_AT_ONCE);
    await log.edit(({ state }) => {
      const sealed = state.completeThrough < rev && { completeThrough: rev, last: rev, batch, clock };
      return { remove, add, state: { horizon, ...sealed } };
    });
  } while (old.length + fresh.length > 0);
}

async function partsOf({ context, journal }: Engine, view: LogView, signal?: AbortSignal): Promise<Part[]> {
  const { layout, etcd } = context;
  const parts: Part[] = [];
  for (const summary of allSegments(view)) {
    const { through: rev, batch, lastClock: clock, bytes, chunks } = summary;
    const whole = { rev, batch, clock, bytes, chunks, folder: segmentFolder(layout, summary) };
    if (Object.keys(chunks).length === 0 || rev <= view.state.horizon.rev) {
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
    clock = Math.max(clock, Math.min(Date.parse(head.time), Date.now()));
    parts.push({
      rev,
      batch: head.batch,
      clock,
      bytes: sizes.get(rev) ?? 0,
      chunks: chunksIn(writes.map(({ bytes }) => bytes)),
      folder: outboxKey(layout, head.batch),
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

/** The records at the horizon, each as the change that made it. */
async function baseAt(engine: Engine, horizon: Shedding['horizon'], signal?: AbortSignal): Promise<EncodedSegment[]> {
  const revisions = new Map<number, Revision>();
  const time = new Date(horizon.clock).toISOString();
  for await (const page of recordsAt(engine, horizon, signal)) {
    for (const record of page) {
      const { path, rev } = record;
      if (!revisions.has(rev)) revisions.set(rev, { ...progress({ ...horizon, rev }), time, clock: horizon.clock });
      revisions.get(rev)!.changes.push({ path, record: detached(record), previous: undefined });
    }
  }
  const segmenter = new Segmenter(0);
  const base: (EncodedSegment | undefined)[] = [];
  for (const revision of [...revisions.values()].sort((a, b) => a.rev - b.rev))
    base.push(await segmenter.add(revision));
  return [...base, await segmenter.flush()].filter((segment) => segment !== undefined);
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
