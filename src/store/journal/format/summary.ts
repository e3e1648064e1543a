import { crc32 } from 'node:zlib';
import { movesOf } from '../../core/codec/envelope.ts';
import { jsonBytes } from '../../core/etcd/types.ts';
import { type Layout, padded } from '../../core/layout.ts';
import { frame, unframe } from './frame.ts';
import type { Revision, RevisionRange } from './revision.ts';
import type { TimeBounds } from './times.ts';

/** With more terms, a few summaries would not fit into one request. Such a segment gets none, and is always read. */
const MOST_TERMS = 40_000;
const GAP_TERM = crc32('~gap');

/** What is known of a segment without reading it. */
export interface SegmentFacts extends RevisionRange {
  /** The last batch at or before `through`. */
  batch: string;
  firstClock: number;
  lastClock: number;
  /** Release 0.1.0 did not note these. */
  times?: TimeBounds;
  changes: number;
  /** The segment's size as stored, and before compression. */
  bytes: number;
  rawBytes: number;
  crc: number;
  /** The large values that it refers to: their sizes by id. */
  chunks: Record<string, number>;
  /** Its terms include the {@link moveTerm} of each path that moved. Release 0.1.0 stored no such terms. */
  indexesMoves?: true;
}

export interface SegmentSummary extends SegmentFacts {
  /** Sorted hashes of each changed path and each of its prefixes, big-endian. Empty when there are too many. */
  terms: Buffer;
}

/** The term under which an index lists the moves from or to a path. */
export function moveTerm(path: string): string {
  return `~move/${path}`;
}

/** Adds a path and each of its prefixes to a set of terms. */
export function addPathTerms(terms: Set<string>, path: string): void {
  for (let term = path; term !== '' && !terms.has(term); term = term.slice(0, Math.max(0, term.lastIndexOf('/')))) {
    terms.add(term);
  }
}

export function termsOf(revisions: readonly Revision[]): Buffer {
  const seen = new Set<string>();
  for (const { changes } of revisions) {
    for (const { path, record, stamp } of changes) {
      addPathTerms(seen, path);
      if (movesOf(record, stamp).length > 0) seen.add(moveTerm(path));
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
    // A first read searches thousands of summaries before any code is optimized, and `readUInt32BE` is then slow.
    const at = middle * 4;
    const found = ((terms[at]! << 24) | (terms[at + 1]! << 16) | (terms[at + 2]! << 8) | terms[at + 3]!) >>> 0;
    if (found === hash) return true;
    if (found < hash) low = middle + 1;
    else high = middle;
  }
  return terms.length === 0;
}

/** Tests whether a segment may hold a gap, or a change at or under one of `paths`. A no is always right. */
export function mayHold(paths: readonly string[]): (summary: SegmentSummary) => boolean {
  const hashes = [GAP_TERM, ...paths.map((path) => crc32(path))];
  return ({ terms }) => hashes.some((hash) => hasTerm(terms, hash));
}

/** Tests whether a segment may hold a move from or to one of `paths`. A no is always right. */
export function mayHoldMove(paths: readonly string[]): (summary: SegmentSummary) => boolean {
  const [changed, moved] = [paths.map((path) => crc32(path)), paths.map((path) => crc32(moveTerm(path)))];
  return ({ terms, indexesMoves }) => (indexesMoves ? moved : changed).some((hash) => hasTerm(terms, hash));
}

export function encodeSummary({ terms, ...facts }: SegmentSummary): Buffer {
  const bytes = frame(jsonBytes(facts), terms, Buffer.alloc(4));
  bytes.writeUInt32BE(crc32(bytes.subarray(0, -4)), bytes.length - 4);
  return bytes;
}

function areSound(facts: SegmentFacts): boolean {
  const { after, through, batch, firstClock, lastClock, changes, bytes, rawBytes, crc, chunks } = facts;
  const numbers = [after, through, firstClock, lastClock, changes, bytes, rawBytes, crc, ...Object.values(chunks)];
  if (facts.times !== undefined) numbers.push(facts.times.earliest, facts.times.latest, facts.times.ahead);
  return numbers.every(Number.isFinite) && after < through && typeof batch === 'string' && typeof chunks === 'object';
}

/** Undefined if damaged. */
export function decodeSummary(bytes: Buffer): SegmentSummary | undefined {
  const framed = bytes.subarray(0, -4);
  if (bytes.length < 8 || crc32(framed) !== bytes.readUInt32BE(framed.length)) return undefined;
  try {
    const [header, terms] = unframe(framed);
    const facts = JSON.parse(header.toString()) as SegmentFacts;
    return areSound(facts) && terms.length % 4 === 0 ? Object.assign(facts, { terms }) : undefined;
  } catch {
    return undefined;
  }
}

/** The prefix of the etcd keys that hold a segment's pieces. */
export function segmentFolder(layout: Layout, { through, crc }: Pick<SegmentFacts, 'through' | 'crc'>): string {
  return `${layout.segments}${padded(through)}-${crc.toString(16)}/`;
}

/** The XOR of the segments' checksums. To add a segment to a digest and to take it out are the same step. */
export function digestOf(segments: readonly SegmentFacts[], start = 0): number {
  return segments.reduce((digest, { crc }) => (digest ^ crc) >>> 0, start);
}
