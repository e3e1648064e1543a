import { brotliDecompressSync, crc32 } from 'node:zlib';
import { AnnalsError } from '../../../errors/index.ts';
import { chunkRefOf, type StoredRecord } from '../../core/codec/envelope.ts';
import { padded } from '../../core/layout.ts';
import { compress, decompress, frame, free, unframe } from './frame.ts';
import { type Revision, type RevisionRange, weightOf } from './revision.ts';
import { type SegmentFacts, type SegmentSummary, termsOf } from './summary.ts';
import { encodeTable, type Outline, outlinesOf, revisionsOf, type SegmentSpan } from './table.ts';
import { timesOf } from './times.ts';

/** The size of a segment before compression. Larger ones compress little better, and slow a read of one record. */
export const SEGMENT_BYTES = 2 ** 20;

export interface PackedSegment {
  summary: SegmentSummary;
  bytes: Buffer;
}

/**
 * A segment needs nothing else to be read: it holds each change's previous value too. The table of changes and the
 * values are compressed apart, so that asking which records changed costs little.
 */
export async function packSegment(span: SegmentSpan, revisions: readonly Revision[]): Promise<PackedSegment> {
  const { table, versions } = encodeTable(span, revisions);
  const values = Buffer.concat(versions.map(({ bytes }) => bytes));
  const chunks: Record<string, number> = {};
  for (const { bytes } of versions) {
    const ref = chunkRefOf(bytes);
    if (ref) chunks[ref.id] = ref.bytes;
  }
  const bytes = frame(...(await Promise.all([compress(table), compress(values)])));
  const summary: SegmentSummary = {
    ...span,
    firstClock: revisions[0]?.clock ?? 0,
    lastClock: revisions.at(-1)?.clock ?? 0,
    times: timesOf(revisions),
    changes: revisions.reduce((sum, { changes }) => sum + changes.length, 0),
    bytes: bytes.length,
    rawBytes: table.length + values.length,
    crc: crc32(bytes),
    chunks,
    indexesMoves: true,
    terms: termsOf(revisions),
  };
  free(values);
  return { summary, bytes };
}

/** Packs revisions into adjoining segments of about equal size. There is always at least one. */
export function packSegments(span: SegmentSpan, revisions: readonly Revision[]): Promise<PackedSegment[]> {
  const weights = revisions.map(weightOf);
  const total = weights.reduce((sum, weight) => sum + weight, 0);
  const share = total / Math.max(1, Math.floor(total / SEGMENT_BYTES));
  const segments: Promise<PackedSegment>[] = [];
  let [{ after }, first, weight] = [span, 0, 0];
  for (const [index, { rev, batch }] of revisions.slice(0, -1).entries()) {
    if ((weight += weights[index]!) < share * (segments.length + 1)) continue;
    segments.push(packSegment({ after, through: rev, batch }, revisions.slice(first, (first = index + 1))));
    after = rev;
  }
  return Promise.all([...segments, packSegment({ ...span, after }, revisions.slice(first))]);
}

export function damagedSegment({ after, through }: RevisionRange, cause?: unknown): AnnalsError {
  return new AnnalsError(
    'CORRUPT',
    `The journal segment ${padded(through)} (revisions ${after + 1} to ${through}) is damaged or missing. ` +
      'Run `annals verify --repair`.',
    { cause },
  );
}

/** A stored segment. Any fault in its bytes is reported as {@link damagedSegment}. */
export class Segment {
  readonly span: SegmentSpan;
  readonly #table: Buffer;
  readonly #values: Buffer;
  readonly #valueBytes: number;
  #unpacked: Buffer | undefined;

  constructor(bytes: Buffer, { after, through, batch, rawBytes }: SegmentSpan & Pick<SegmentFacts, 'rawBytes'>) {
    this.span = { after, through, batch };
    try {
      const [table, values] = unframe(bytes);
      this.#table = brotliDecompressSync(table, { maxOutputLength: rawBytes });
      this.#values = values;
      this.#valueBytes = rawBytes - this.#table.length;
    } catch (error) {
      throw damagedSegment(this.span, error);
    }
  }

  outline(): Outline[] {
    return [...this.#checked(outlinesOf(this.#table))];
  }

  /** Whether it has a gap, or a change that is `wanted`. */
  concerns(wanted: (path: string) => boolean): boolean {
    for (const { gaps, changes } of this.#checked(outlinesOf(this.#table))) {
      if (gaps || changes.some(({ path }) => wanted(path))) return true;
    }
    return false;
  }

  /** Its revisions, with only the changes that are `wanted`. Their bytes share one buffer: copy what you keep. */
  async revisions(wanted?: (path: string) => boolean): Promise<Revision[]> {
    const values = await decompress(this.#values, this.#valueBytes).catch(() => undefined);
    if (values?.length !== this.#valueBytes) throw damagedSegment(this.span);
    this.#unpacked = values;
    return [...this.#checked(revisionsOf(this.#table, values, wanted))];
  }

  /** Empties the segment, and the values that {@link revisions} gave. */
  release(): void {
    for (const bytes of [this.#table, this.#values, this.#unpacked]) if (bytes) free(bytes);
  }

  *#checked<T>(rows: Iterable<T>): Generator<T> {
    try {
      yield* rows;
    } catch (error) {
      throw damagedSegment(this.span, error);
    }
  }
}

/** A copy that does not keep a whole segment in memory. */
export function detached(stored: StoredRecord | undefined): StoredRecord | undefined {
  return stored && { ...stored, bytes: Buffer.from(stored.bytes) };
}
