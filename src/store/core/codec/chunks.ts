import { randomBytes } from 'node:crypto';
import { crc32 } from 'node:zlib';
import type { TimeLimits, Etcd } from '../etcd/client.ts';
import { getRange, under } from '../etcd/types.ts';
import type { Layout } from '../layout.ts';
import type { ChunkRef } from './envelope.ts';

/** Leaves room in etcd's 1.5 MiB request for what is sent beside a piece. */
const PIECE_BYTES = 768 * 1024;

/** The puts that store `bytes` as numbered pieces under `folder`. */
export function piecesOf(folder: string, bytes: Buffer): { put: string; value: Buffer }[] {
  return Array.from({ length: Math.ceil(bytes.length / PIECE_BYTES) }, (_, index) => ({
    put: folder + String(index).padStart(4, '0'),
    value: bytes.subarray(index * PIECE_BYTES, (index + 1) * PIECE_BYTES),
  }));
}

/** The pieces under `folder`, joined. Undefined unless they match `crc`. */
export async function readPieces(
  etcd: Etcd,
  folder: string,
  crc: number,
  timing?: TimeLimits,
): Promise<Buffer | undefined> {
  const { kvs } = await etcd.range(getRange(under(folder)), timing);
  const bytes = kvs.length === 1 ? kvs[0]!.value : Buffer.concat(kvs.map(({ value }) => value));
  return kvs.length > 0 && crc32(bytes) === crc ? bytes : undefined;
}

export function chunkFolder(layout: Layout, id: string): string {
  return `${layout.chunks}${id}/`;
}

/** Stores a large value ahead of the write that refers to it. If the write never lands, the keeper deletes it. */
export async function stageChunks(etcd: Etcd, layout: Layout, body: Buffer, timing?: TimeLimits): Promise<ChunkRef> {
  const ref = { id: randomBytes(12).toString('hex'), bytes: body.length, crc: crc32(body) };
  for (const piece of piecesOf(chunkFolder(layout, ref.id), body)) await etcd.txn({ success: [piece] }, timing);
  return ref;
}

export async function dropChunks(etcd: Etcd, layout: Layout, id: string): Promise<void> {
  const { start, end } = under(chunkFolder(layout, id));
  await etcd.txn({ success: [{ delete: start, end }] });
}
