import { brotliDecompressSync, crc32 } from 'node:zlib';
import { AnnalsError } from '../../errors/index.ts';
import { chunkRefOf, type Stored } from '../codec/envelope.ts';
import { jsonBytes } from '../etcd/types.ts';
import type { Gap } from '../events.ts';
import { padded } from '../layout.ts';
import { compress, decompress, frame, unframe } from './frame.ts';
import { type Change, type Revision, weightOf } from './revision.ts';
import { type SegmentFacts, type Summary, termsOf } from './summary.ts';

/** Before compression. Larger segments compress little better, and make a read of one record slower. */
export const SEGMENT_BYTES = 2 ** 20;

/** `previous` is the record that this segment last gave for the path. */
const AS_BEFORE = 1;

type Version = [length: number, rev: number, createRev: number, leased: number];
type ChangeRow = [
  path: string,
  record: Version | 0,
  previous: Version | 0 | 1,
  extra?: Pick<Change, 'stamp' | 'inferred'>,
];
type RevisionRow = [rev: number, batch: string, own: number, time: string, clock: number, ChangeRow[], gaps?: Gap[]];

/** The revisions that a segment covers. */
export type Span = Pick<SegmentFacts, 'after' | 'through' | 'batch'>;

export interface EncodedSegment {
  summary: Summary;
  bytes: Buffer;
}

/**
 * A segment needs nothing else to be read: it holds each change's previous value too. The table of changes and the
 * values are compressed apart, so that asking which records changed costs little.
 */
export async function encodeSegment(span: Span, revisions: readonly Revision[]): Promise<EncodedSegment> {
  const bodies: Buffer[] = [];
  const latest = new Map<string, Stored | undefined>();
  const chunks: Record<string, number> = {};
  let changeCount = 0;
  const version = (stored: Stored | undefined): Version | 0 => {
    if (!stored) return 0;
    bodies.push(stored.bytes);
    const ref = chunkRefOf(stored.bytes);
    if (ref) chunks[ref.id] = ref.bytes;
    return [stored.bytes.length, stored.rev, stored.createRev, +stored.leased];
  };
  const changeRow = ({ path, record, previous, stamp, inferred }: Change): ChangeRow => {
    const asBefore = previous !== undefined && latest.get(path)?.rev === previous.rev;
    const row: ChangeRow = [path, version(record), asBefore ? AS_BEFORE : version(previous)];
    if (stamp ?? inferred) row.push({ stamp, inferred });
    latest.set(path, record);
    changeCount++;
    return row;
  };
  const rows = revisions.map(({ rev, batch, own, time, clock, changes, gaps }) => {
    const row: RevisionRow = [rev, batch, +own, time, clock, changes.map(changeRow)];
    if (gaps) row.push(gaps);
    return row;
  });
  const [table, values] = [jsonBytes({ span, rows }), Buffer.concat(bodies)];
  const bytes = frame(...(await Promise.all([compress(table), compress(values)])));
  const summary: Summary = {
    ...span,
    firstClock: revisions[0]?.clock ?? 0,
    lastClock: revisions.at(-1)?.clock ?? 0,
    changes: changeCount,
    bytes: bytes.length,
    rawBytes: table.length + values.length,
    crc: crc32(bytes),
    chunks,
    terms: termsOf(revisions),
  };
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

/** A revision's facts without its values. */
export interface Outline extends Pick<Revision, 'rev' | 'batch' | 'clock'> {
  changes: { path: string; deleted: boolean }[];
}

/** The bytes of values that a row stands for. */
function lengthOf([, record, previous]: ChangeRow): number {
  return (record ? record[0] : 0) + (typeof previous === 'number' ? 0 : previous[0]);
}

/** A stored segment. Whatever is malformed in it fails as {@link damaged}. */
export class Segment {
  readonly span: Span;
  readonly #rows: RevisionRow[];
  readonly #values: Buffer;
  readonly #valueBytes: number = 0;

  constructor(bytes: Buffer, { after, through, batch, rawBytes }: Span & Pick<SegmentFacts, 'rawBytes'>) {
    this.span = { after, through, batch };
    try {
      const [packed, values] = unframe(bytes);
      const table = brotliDecompressSync(packed, { maxOutputLength: rawBytes });
      this.#rows = (JSON.parse(table.toString()) as { rows: RevisionRow[] }).rows;
      this.#values = values;
      for (const row of this.#rows) for (const change of row[5]) this.#valueBytes += lengthOf(change);
      if (table.length + this.#valueBytes !== rawBytes) throw new RangeError('Its size is not that of its summary.');
    } catch (error) {
      throw damaged(this.span, error);
    }
  }

  outline(): Outline[] {
    return this.#rows.map(([rev, batch, , , clock, changes]) => ({
      rev,
      batch,
      clock,
      changes: changes.map(([path, record]) => ({ path, deleted: record === 0 })),
    }));
  }

  /** Whether it has a gap, or a change that is `wanted`. */
  concerns(wanted: (path: string) => boolean): boolean {
    return this.#rows.some((row) => row[6] !== undefined || row[5].some(([path]) => wanted(path)));
  }

  /** Its revisions, with only the changes that are `wanted`. Their bytes share one buffer: copy what you keep. */
  async revisions(wanted?: (path: string) => boolean): Promise<Revision[]> {
    const values = await decompress(this.#values, this.#valueBytes).catch(() => undefined);
    if (values?.length !== this.#valueBytes) throw damaged(this.span);
    const latest = new Map<string, Stored | undefined>();
    let offset = 0;
    const stored = (path: string, version: Version | 0): Stored | undefined => {
      if (version === 0) return undefined;
      const bytes = values.subarray(offset, (offset += version[0]));
      return { path, bytes, rev: version[1], createRev: version[2], leased: version[3] === 1 };
    };
    return this.#rows.map(([rev, batch, own, time, clock, rows, gaps]) => {
      const changes: Change[] = [];
      for (const row of rows) {
        const [path, recordRow, previousRow, extra] = row;
        if (wanted && !wanted(path)) {
          offset += lengthOf(row);
          continue;
        }
        const record = stored(path, recordRow);
        const previous = previousRow === AS_BEFORE ? latest.get(path) : stored(path, previousRow);
        latest.set(path, record);
        changes.push({ path, record, previous, stamp: extra?.stamp, inferred: extra?.inferred });
      }
      return { rev, batch, own: own === 1, time, clock, changes, gaps };
    });
  }
}

/** A copy that does not keep a whole segment in memory. */
export function detached(stored: Stored | undefined): Stored | undefined {
  return stored && { ...stored, bytes: Buffer.from(stored.bytes) };
}
