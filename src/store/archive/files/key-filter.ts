import { crc32 } from 'node:zlib';
import { moveTerm } from '../../journal/format/summary.ts';
import type { ChangeFilter } from '../../journal/read/archived.ts';
import type { Timeline } from './timeline.ts';

// A key filter is a Bloom filter of the paths that changed, their prefixes, and the paths that moved. All the bits of
// one term lie in one block, so a reader fetches only that block. Each block ends in its own checksum.

const BLOCK_BYTES = 256;
const BLOCK_BITS = (BLOCK_BYTES - 4) * 8;
/** With these, about one absent term in a thousand is taken to be present. */
const [BITS_FOR_A_TERM, PROBES] = [16, 8];
/** With more terms than this, fetching the whole filter costs less than fetching their blocks. */
const MOST_FETCHED = 4;

/** Where a key filter lies: in which file, from which byte, and over how many blocks. */
export interface FilterRef {
  name: string;
  start: number;
  blocks: number;
}

/** The block that a term belongs to, and its bits there. */
function placeOf(term: string, blocks: number): { block: number; bits: number[] } {
  let state = crc32(term);
  const next = (range: number): number => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return Math.floor((state / 2 ** 32) * range);
  };
  return { block: next(blocks), bits: Array.from({ length: PROBES }, () => next(BLOCK_BITS)) };
}

export function buildFilter(terms: ReadonlySet<string>): { bytes: Buffer; blocks: number } {
  const blocks = Math.max(1, Math.ceil((terms.size * BITS_FOR_A_TERM) / BLOCK_BITS));
  const bytes = Buffer.alloc(blocks * BLOCK_BYTES);
  for (const term of terms) {
    const { block, bits } = placeOf(term, blocks);
    for (const bit of bits) bytes[block * BLOCK_BYTES + (bit >> 3)]! |= 1 << (bit & 7);
  }
  for (let end = BLOCK_BYTES; end <= bytes.length; end += BLOCK_BYTES) {
    bytes.writeUInt32BE(crc32(bytes.subarray(end - BLOCK_BYTES, end - 4)), end - 4);
  }
  return { bytes, blocks };
}

/** Fetches `count` blocks of a filter, from block `first` on, and checks them. */
export async function readBlocks(
  timeline: Timeline,
  { name, start }: FilterRef,
  [first, count]: [first: number, count: number],
  signal?: AbortSignal,
): Promise<Buffer> {
  const range = { start: start + first * BLOCK_BYTES, end: start + (first + count) * BLOCK_BYTES };
  const bytes = await timeline.read(name, range, undefined, signal);
  for (let end = BLOCK_BYTES; end <= bytes.length; end += BLOCK_BYTES) {
    const isSound = bytes.readUInt32BE(end - 4) === crc32(bytes.subarray(end - BLOCK_BYTES, end - 4));
    if (!isSound) throw timeline.badFile(name, 'damaged');
  }
  return bytes;
}

/** Whether the files behind a filter may hold a wanted change. A no is always right. */
export async function mayHoldWanted(
  timeline: Timeline,
  filter: FilterRef,
  { under, onlyMoves }: Pick<ChangeFilter, 'under' | 'onlyMoves'>,
  signal?: AbortSignal,
): Promise<boolean> {
  if (!under || under.includes('')) return true;
  const whole = under.length > MOST_FETCHED && (await readBlocks(timeline, filter, [0, filter.blocks], signal));
  for (const path of under) {
    const { block, bits } = placeOf(onlyMoves ? moveTerm(path) : path, filter.blocks);
    const bytes = whole ? whole.subarray(block * BLOCK_BYTES) : await readBlocks(timeline, filter, [block, 1], signal);
    if (bits.every((bit) => bytes[bit >> 3]! & (1 << (bit & 7)))) return true;
  }
  return false;
}
