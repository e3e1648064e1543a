import { crc32 } from 'node:zlib';
import { jsonBytes } from '../etcd/types.ts';
import { frame, unframe } from './frame.ts';
import type { Revision } from './revision.ts';

/** Past this many terms the indexes of a few segments would not fit into one request. Such a segment is always read. */
const MOST_TERMS = 40_000;
const GAP_TERM = crc32('~gap');

/** What is known of a segment without reading it. */
export interface SegmentFacts {
  /** It covers the revisions after `after`, up to `through`. */
  after: number;
  through: number;
  /** The last batch at or before `through`. */
  batch: string;
  firstClock: number;
  lastClock: number;
  changes: number;
  /** As stored, and before compression. */
  bytes: number;
  rawBytes: number;
  crc: number;
  /** The large values that it refers to: their sizes by id. */
  chunks: Record<string, number>;
}

export interface Summary extends SegmentFacts {
  /** Sorted hashes of each changed path and each of its prefixes, big-endian. Empty when there are too many. */
  terms: Buffer;
}

/** Tells from its summary whether a segment may hold something. It errs only towards yes. */
export type Interest = (summary: Summary) => boolean;

export function termsOf(revisions: readonly Revision[]): Buffer {
  const seen = new Set<string>();
  for (const { changes } of revisions) {
    for (let { path } of changes) {
      while (path !== '' && !seen.has(path)) {
        seen.add(path);
        path = path.slice(0, Math.max(0, path.lastIndexOf('/')));
      }
    }
  }
  if (seen.size > MOST_TERMS) return Buffer.alloc(0);
  const hashes = Array.from(seen, (term) => crc32(term));
  if (revisions.some(({ gaps }) => gaps)) hashes.push(GAP_TERM);
  const terms = Buffer.allocUnsafe(hashes.length * 4);
  Uint32Array.from(hashes)
    .sort()
    .forEach((hash, index) => terms.writeUInt32BE(hash, index * 4));
  return terms;
}

function hasTerm(terms: Buffer, hash: number): boolean {
  for (let low = 0, high = terms.length / 4; low < high;) {
    const middle = (low + high) >> 1;
    // A first read asks thousands of indexes before any code is optimized, and `readUInt32BE` checks its argument.
    const at = middle * 4;
    const found = ((terms[at]! << 24) | (terms[at + 1]! << 16) | (terms[at + 2]! << 8) | terms[at + 3]!) >>> 0;
    if (found === hash) return true;
    if (found < hash) low = middle + 1;
    else high = middle;
  }
  return terms.length === 0;
}

/** An interest in gaps, and in changes at or under any of `stems`. */
export function interestIn(stems: Iterable<string>): Interest {
  const hashes = [GAP_TERM, ...Array.from(stems, (stem) => crc32(stem))];
  return ({ terms }) => hashes.some((hash) => hasTerm(terms, hash));
}

export const everything: Interest = () => true;

export function encodeSummary({ terms, ...facts }: Summary): Buffer {
  const bytes = frame(jsonBytes(facts), terms, Buffer.alloc(4));
  bytes.writeUInt32BE(crc32(bytes.subarray(0, -4)), bytes.length - 4);
  return bytes;
}

/** Undefined if damaged. */
export function decodeSummary(bytes: Buffer): Summary | undefined {
  const framed = bytes.subarray(0, -4);
  if (bytes.length < 8 || crc32(framed) !== bytes.readUInt32BE(framed.length)) return undefined;
  try {
    const [header, terms] = unframe(framed);
    const facts = JSON.parse(header.toString()) as SegmentFacts;
    const isWhole = facts.after < facts.through && typeof facts.chunks === 'object' && terms.length % 4 === 0;
    return isWhole ? Object.assign(facts, { terms }) : undefined;
  } catch {
    return undefined;
  }
}
