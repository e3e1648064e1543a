import { brotliDecompressSync, crc32 } from 'node:zlib';
import { AnnalsError } from '../../errors/index.ts';
import { chunkRefOf, type Stored } from '../codec/envelope.ts';
import { padded } from '../layout.ts';
import { compress, decompress, frame, free, unframe } from './frame.ts';
import { type Revision, weightOf } from './revision.ts';
import { type SegmentFacts, type Summary, termsOf } from './summary.ts';
import { encodeTable, type Outline, outlinesOf, revisionsOf, type Span } from './table.ts';

/** Before compression. Larger segments compress little better, and make a read of one record slower. */
export const SEGMENT_BYTES = 2 ** 20;

export interface EncodedSegment {
  summary: Summary;
  bytes: Buffer;
}

/**
 * A segment needs nothing else to be read: it holds each change's previous value too. The table of changes and the
 * values are compressed apart, so that asking which records changed costs little.
 */
export async function encodeSegment(span: Span, revisions: readonly Revision[]): Promise<EncodedSegment> {
  const { table, versions } = encodeTable(span, revisions);
  const values = Buffer.concat(versions.map(({ bytes }) => bytes));
  const chunks: Record<string, number> = {};
  for (const { bytes } of versions) {
    const ref = chunkRefOf(bytes);
    if (ref) chunks[ref.id] = ref.bytes;
  }
  const bytes = frame(...(await Promise.all([compress(table), compress(values)])));
  const summary: Summary = {
    ...span,
    firstClock: revisions[0]?.clock ?? 0,
    lastClock: revisions.at(-1)?.clock ?? 0,
    changes: revisions.reduce((sum, { changes }) => sum + changes.length, 0),
    bytes: bytes.length,
    rawBytes: table.length + values.length,
    crc: crc32(bytes),
    chunks,
    terms: termsOf(revisions),
  };
  free(values);
  return { summary, bytes };
}

/** As many adjoining segments of about equal size as `revisions` fill, and at least one. */
export function encodeSegments(span: Span, revisions: readonly Revision[]): Promise<EncodedSegment[]> {
  const weights = revisions.map(weightOf);
  const total = weights.reduce((sum, weight) => sum + weight, 0);
  const share = total / Math.max(1, Math.floor(total / SEGMENT_BYTES));
  const segments: Promise<EncodedSegment>[] = [];
  let [{ after }, first, weight] = [span, 0, 0];
  for (const [index, { rev, batch }] of revisions.slice(0, -1).entries()) {
    if ((weight += weights[index]!) < share * (segments.length + 1)) continue;
    segments.push(encodeSegment({ after, through: rev, batch }, revisions.slice(first, (first = index + 1))));
    after = rev;
  }
  return Promise.all([...segments, encodeSegment({ ...span, after }, revisions.slice(first))]);
}

export function damaged({ after, through }: Pick<Span, 'after' | 'through'>, cause?: unknown): AnnalsError {
  return new AnnalsError(
    'CORRUPT',
    `The journal segment ${padded(through)} (revisions ${after + 1} to ${through}) is damaged or missing. ` +
      'Run `annals verify --repair`.',
    { cause },
  );
}

/** A stored segment. Whatever is malformed in it fails as {@link damaged}. */
export class Segment {
  readonly span: Span;
  readonly #table: Buffer;
  readonly #values: Buffer;
  readonly #valueBytes: number;
  #unpacked: Buffer | undefined;

  constructor(bytes: Buffer, { after, through, batch, rawBytes }: Span & Pick<SegmentFacts, 'rawBytes'>) {
    this.span = { after, through, batch };
    try {
      const [table, values] = unframe(bytes);
      this.#table = brotliDecompressSync(table, { maxOutputLength: rawBytes });
      this.#values = values;
      this.#valueBytes = rawBytes - this.#table.length;
    } catch (error) {
      throw damaged(this.span, error);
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
    return [...(await this.unpack(wanted))];
  }

  /** As {@link revisions}, but each is made only when asked for, so that it need not outlive its use. */
  async unpack(wanted?: (path: string) => boolean): Promise<Iterable<Revision>> {
    const values = await decompress(this.#values, this.#valueBytes).catch(() => undefined);
    if (values?.length !== this.#valueBytes) throw damaged(this.span);
    this.#unpacked = values;
    return this.#checked(revisionsOf(this.#table, values, wanted));
  }

  /** Empties the segment, and the values that {@link revisions} gave. */
  release(): void {
    for (const bytes of [this.#table, this.#values, this.#unpacked]) if (bytes) free(bytes);
  }

  *#checked<T>(rows: Iterable<T>): Generator<T> {
    try {
      yield* rows;
    } catch (error) {
      throw damaged(this.span, error);
    }
  }
}

/** A copy that does not keep a whole segment in memory. */
export function detached(stored: Stored | undefined): Stored | undefined {
  return stored && { ...stored, bytes: Buffer.from(stored.bytes) };
}
