import { abortable } from '../../async/abort.ts';
import type { Definition } from '../../keys/index.ts';
import { entryOf, invalidError } from '../codec/codec.ts';
import type { Stored } from '../codec/envelope.ts';
import type { Context } from '../context.ts';
import type { Point } from '../etcd/point-reads.ts';
import type { Entry } from '../events.ts';

/** One etcd key as read, ready to decode. */
export interface Current extends Point {
  key: string;
  stored: Stored | undefined;
}

export async function readCurrent(
  { points, codec, catalog }: Context,
  key: string,
  at: number | undefined,
  signal: AbortSignal | undefined,
): Promise<Current> {
  // The prefix may have been imported into since it was found empty, which moves the revisions.
  if (!catalog.format) await abortable(catalog.refresh(), signal);
  const { kv, rev } = await abortable(points.get({ get: key, rev: at }), signal);
  const stored = kv && codec.stored(kv);
  const fetching = codec.fetchChunks([stored], signal);
  if (fetching) await fetching;
  return { key, kv, rev, stored };
}

/** Throws if the record cannot be read. */
export function entryFrom(
  { codec, meter }: Context,
  stored: Stored | undefined,
  definition: Definition,
): Entry | undefined {
  if (!stored) return undefined;
  const decoded = codec.decode(stored, definition);
  if (decoded.invalid) throw invalidError(decoded.invalid);
  meter.count('reads', 1);
  return entryOf(stored, decoded);
}
