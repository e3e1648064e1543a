import { AnnalsError } from '../../../errors/index.ts';
import { parseBookkeeping } from '../../core/catalog/format.ts';
import { jsonBytes, type Kv, type Op, under } from '../../core/etcd/types.ts';
import { type Layout, padded } from '../../core/layout.ts';
import type { CoreParts } from '../../core/parts.ts';
import { compressQuickly, decompress, frame, free, unframe } from './frame.ts';
import { areSoundGaps } from './gap.ts';
import type { Head } from './revision.ts';

type Needs = Pick<CoreParts, 'etcd' | 'layout'>;

const [PLAIN, BROTLI] = [0, 1];
/** Below this, compressing costs a lone write more time than it saves. */
const COMPRESS_FROM = 16_384;
const ENTRIES_PER_READ = 32;

/** A batch's change to one record. A delete has no `bytes`. */
export interface OutboxWrite {
  path: string;
  bytes: Buffer | undefined;
  leased: boolean;
  /** The batch checked that the record was absent. */
  fresh: boolean;
}

/** An unsealed batch. Its revision is that of its key. */
export interface OutboxRef {
  batch: string;
  rev: number;
}

export interface OutboxEntry {
  rev: number;
  head: Head;
  writes: OutboxWrite[];
}

type Row = [path: string, length: number, leased: number, fresh: number];

export function batchId(lane: string, sequence: number): string {
  return `${lane}-${sequence}`;
}

export function laneOf(batch: string): string {
  return batch.slice(0, batch.lastIndexOf('-'));
}

/** A lane's entries sort in the order of their commits, so one range delete clears all that are sealed. */
export function outboxKey(layout: Layout, batch: string): string {
  const lane = laneOf(batch);
  return `${layout.outbox}${lane}/${padded(Number(batch.slice(lane.length + 1)))}`;
}

/** Deletes the entry of `batch`, and those before it in its lane. */
export function clearOutbox(layout: Layout, batch: string): Op {
  return { delete: `${layout.outbox}${laneOf(batch)}/`, end: `${outboxKey(layout, batch)}\0` };
}

export function encodeOutbox(head: Head, writes: readonly OutboxWrite[]): Buffer {
  const rows = writes.map(({ path, bytes, leased, fresh }): Row => [path, bytes?.length ?? -1, +leased, +fresh]);
  const bodies = writes.map(({ bytes }) => bytes).filter((bytes) => bytes !== undefined);
  const framed = frame(jsonBytes([head, rows]), ...bodies);
  const compressed = framed.length >= COMPRESS_FROM;
  const entry = Buffer.concat([Buffer.of(compressed ? BROTLI : PLAIN), compressed ? compressQuickly(framed) : framed]);
  free(framed);
  return entry;
}

function isSoundHead({ batch, time, gaps }: Head): boolean {
  return typeof batch === 'string' && typeof time === 'string' && areSoundGaps(gaps);
}

function isSoundRow(row: Row): boolean {
  return typeof row[0] === 'string' && Number.isInteger(row[1]);
}

/** Fails with `CORRUPT`, naming the key. */
export async function decodeOutbox({ key, value, rev }: Pick<Kv, 'key' | 'value' | 'rev'>): Promise<OutboxEntry> {
  try {
    const [header, bodies] = unframe(value[0] === BROTLI ? await decompress(value.subarray(1)) : value.subarray(1));
    const [head, rows] = JSON.parse(header.toString()) as [Head, Row[]];
    let offset = 0;
    const writes = rows.map(([path, length, leased, fresh]) => ({
      path,
      bytes: length < 0 ? undefined : bodies.subarray(offset, (offset += length)),
      leased: leased === 1,
      fresh: fresh === 1,
    }));
    if (offset !== bodies.length || !isSoundHead(head) || !rows.every(isSoundRow))
      throw new RangeError('It is not whole.');
    return { rev, head, writes };
  } catch (cause) {
    const remedy = 'Delete it with etcdctl, and its changes will be inferred from the records.';
    throw new AnnalsError('CORRUPT', `The outbox entry ${key} is damaged. ${remedy}`, { cause });
  }
}

/** The batches that were unsealed at revision `at`, in order. */
export async function listOutbox({ etcd, layout }: Needs, at: number, signal?: AbortSignal): Promise<OutboxRef[]> {
  const refs: OutboxRef[] = [];
  for await (const page of etcd.pages(under(layout.outbox), { rev: at, keysOnly: true }, { signal })) {
    for (const { key, rev } of page) {
      const [lane = '', sequence] = key.slice(layout.outbox.length).split('/');
      refs.push({ batch: batchId(lane, Number(sequence)), rev });
    }
  }
  return refs.sort((a, b) => a.rev - b.rev);
}

export async function* readOutbox(
  { etcd, layout }: Needs,
  refs: readonly OutboxRef[],
  at: number,
  signal?: AbortSignal,
): AsyncGenerator<OutboxEntry> {
  for (let start = 0; start < refs.length; start += ENTRIES_PER_READ) {
    const gets = refs
      .slice(start, start + ENTRIES_PER_READ)
      .map(({ batch }) => ({ get: outboxKey(layout, batch), rev: at }));
    const { results } = await etcd.read(gets, { signal });
    for (const { kvs } of results) yield await decodeOutbox(kvs[0]!);
  }
}

/**
 * The time of the first unsealed batch after `rev`. If there is none yet, it is the time at which etcd was asked. Any
 * later time could be past that of a batch which has landed since.
 */
export async function nextBatchTime(
  parts: Needs & Pick<CoreParts, 'clock'>,
  rev: number,
  signal?: AbortSignal,
): Promise<string> {
  const { etcd, layout, clock } = parts;
  const asked = new Date(clock.now()).toISOString();
  const latest = await etcd.range({ get: layout.head, keysOnly: true }, { signal });
  if ((latest.kvs[0]?.rev ?? 0) <= rev) return asked;
  const next = (await listOutbox(parts, latest.rev, signal)).find((batch) => batch.rev > rev);
  const [head] = next ? (await etcd.range({ get: layout.head, rev: next.rev }, { signal })).kvs : [];
  return head ? parseBookkeeping<Head>(head).time : asked;
}
