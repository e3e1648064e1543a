import { parseJson, printJson } from '../../text/index.ts';
import type { Release } from './releases.ts';
import type { Trouble, TroubleMemory } from './troubles.ts';

/** What a notifier remembers of the changes before its cursor. Times are in milliseconds. */
export interface Memory extends TroubleMemory {
  /** How far time has come. Changes move it on as they are read, so a backlog is told as it would have been live. */
  clock: number;
  /** When the messages about changes of the last minute were due. */
  sent: number[];
  releases: Map<string, Release>;
  /** The namespaces that are being deleted. */
  closing: string[];
  /** What the mirror was last said to be blind to: a digest of the paths, their number, and since when. */
  blind?: { digest: string; count: number; from: string } | undefined;
}

type Entries<Field> = Field extends Map<string, infer Value> ? [string, Value][] : Field;

/** A {@link Memory} as JSON. */
export type StoredMemory = { [Field in keyof Memory]: Entries<Memory[Field]> };

/** A note holds 128 KiB. */
const MOST_BYTES = 120_000;

export function emptyMemory(): Memory {
  return { clock: 0, sent: [], troubles: new Map(), recent: new Map(), releases: new Map(), closing: [] };
}

export function parseMemory({ troubles, recent, releases, ...rest }: StoredMemory): Memory {
  return { ...rest, troubles: new Map(troubles), recent: new Map(recent), releases: new Map(releases) };
}

/**
 * A memory as JSON that fits in a note. If hundreds of objects are unwell, those that were told already are left out
 * first. Their next events show that they were unwell, so their recovery is told all the same.
 */
export function storedMemory(memory: Memory): StoredMemory {
  const rank = ([, { told }]: [string, Trouble]): number => Number(told !== undefined);
  const troubles = [...memory.troubles].sort((a, b) => rank(a) - rank(b));
  const stored = { ...memory, troubles, recent: [...memory.recent], releases: [...memory.releases] };
  const lists = [stored.recent, stored.troubles, stored.releases];
  for (;;) {
    const json = printJson(stored);
    if (Buffer.byteLength(json) <= MOST_BYTES) return parseJson(json) as StoredMemory;
    const list = lists.find(({ length }) => length > 0)!;
    list.length = Math.floor(list.length * 0.75);
  }
}
