import type { StoredRecord } from '../../core/codec/envelope.ts';
import { areSoundGaps, type JournalGap } from './gap.ts';
import type { RecordChange, Revision } from './revision.ts';
import type { SegmentFacts } from './summary.ts';

// A segment's table says what changed, and where in its values each version lies. It has a line of JSON for each
// revision.

/** The revisions that a segment covers. */
export type SegmentSpan = Pick<SegmentFacts, 'after' | 'through' | 'batch'>;

/** One version of a record. Its bytes come next in the values, or with `start`, are those of an earlier change. */
type VersionRow = [length: number, rev: number, createRev: number, leased: number, start?: number];
type ChangeRow = [
  path: string,
  record: VersionRow | 0,
  previous: VersionRow | 0,
  extra?: Pick<RecordChange, 'stamp' | 'inferred'>,
];
type RevisionRow = [
  rev: number,
  batch: string,
  own: number,
  time: string,
  clock: number,
  ChangeRow[],
  gaps?: JournalGap[],
];

/** A revision's facts without its values. */
export interface Outline extends Pick<Revision, 'rev' | 'batch' | 'time' | 'clock' | 'gaps'> {
  changes: { path: string; deleted: boolean }[];
}

const LINE_FEED = 0x0a;

// V8 may allocate a literal's objects in its old heap, where they keep their segment alive. These classes, with the
// empty literal in EventMaker, avoid that. Without them a replay takes a fifth more memory.

class ReadVersion implements StoredRecord {
  readonly path: string;
  readonly bytes: Buffer;
  readonly rev: number;
  readonly createRev: number;
  readonly leased: boolean;

  constructor(path: string, bytes: Buffer, version: VersionRow) {
    this.path = path;
    this.bytes = bytes;
    this.rev = version[1];
    this.createRev = version[2];
    this.leased = version[3] === 1;
  }
}

class ReadChange implements RecordChange {
  readonly path: string;
  readonly record: StoredRecord | undefined;
  readonly previous: StoredRecord | undefined;
  readonly stamp: RecordChange['stamp'];
  readonly inferred: RecordChange['inferred'];

  constructor(path: string, record: StoredRecord | undefined, previous: StoredRecord | undefined, extra: ChangeRow[3]) {
    this.path = path;
    this.record = record;
    this.previous = previous;
    this.stamp = extra?.stamp;
    this.inferred = extra?.inferred;
  }
}

/** The table, and the versions whose bytes make up the values, in order. */
export function encodeTable(
  span: SegmentSpan,
  revisions: readonly Revision[],
): { table: Buffer; versions: StoredRecord[] } {
  const versions: StoredRecord[] = [];
  /** For each path, the bytes of the last record given and where they start. */
  const latest = new Map<string, [bytes: Buffer, start: number]>();
  let offset = 0;
  const versionOf = (stored: StoredRecord | undefined, start?: number): VersionRow | 0 => {
    if (!stored) return 0;
    const version: VersionRow = [stored.bytes.length, stored.rev, stored.createRev, +stored.leased];
    if (start !== undefined) version.push(start);
    else {
      versions.push(stored);
      offset += stored.bytes.length;
    }
    return version;
  };
  const changeRow = ({ path, record, previous, stamp, inferred }: RecordChange): ChangeRow => {
    const last = latest.get(path);
    if (record) latest.set(path, [record.bytes, offset]);
    // The bytes are compared, not the revisions, because an import and a purge both change a version's bytes.
    const given = last && previous?.bytes.equals(last[0]) ? last[1] : undefined;
    const row: ChangeRow = [path, versionOf(record), versionOf(previous, given)];
    if (stamp ?? inferred) row.push({ stamp, inferred });
    return row;
  };
  const lines = revisions.map(({ rev, batch, own, time, clock, changes, gaps }) => {
    const row: RevisionRow = [rev, batch, +own, time, clock, changes.map(changeRow)];
    if (gaps) row.push(gaps);
    return `${JSON.stringify(row)}\n`;
  });
  return { table: Buffer.from(`${JSON.stringify(span)}\n${lines.join('')}`), versions };
}

export function spanOfTable(table: Buffer): SegmentSpan {
  return JSON.parse(table.toString('utf8', 0, table.indexOf(LINE_FEED))) as SegmentSpan;
}

export function* outlinesOf(table: Buffer): Generator<Outline> {
  for (const [rev, batch, , time, clock, changes, gaps] of rowsOf(table)) {
    yield {
      rev,
      batch,
      time,
      clock,
      gaps,
      changes: changes.map(([path, record]) => ({ path, deleted: record === 0 })),
    };
  }
}

/** The revisions, with only the changes that are `wanted`. Their bytes are slices of `values`. */
export function* revisionsOf(table: Buffer, values: Buffer, wanted?: (path: string) => boolean): Generator<Revision> {
  let offset = 0;
  const startOf = (version: VersionRow | 0): number =>
    version === 0 ? 0 : (version[4] ?? (offset += version[0]) - version[0]);
  const stored = (path: string, version: VersionRow | 0, start: number): StoredRecord | undefined => {
    if (version === 0) return undefined;
    const bytes = values.subarray(start, start + version[0]);
    if (bytes.length !== version[0]) throw new RangeError('The table names more bytes than there are.');
    return new ReadVersion(path, bytes, version);
  };
  for (const [rev, batch, own, time, clock, rows, gaps] of rowsOf(table)) {
    const changes: RecordChange[] = [];
    for (const [path, recordRow, previousRow, extra] of rows) {
      const [recordAt, previousAt] = [startOf(recordRow), startOf(previousRow)];
      if (wanted && !wanted(path)) continue;
      const [record, previous] = [stored(path, recordRow, recordAt), stored(path, previousRow, previousAt)];
      changes.push(new ReadChange(path, record, previous, extra));
    }
    yield { rev, batch, own: own === 1, time, clock, changes, gaps };
  }
  if (offset !== values.length) throw new RangeError('The table names fewer bytes than there are.');
}

function* rowsOf(table: Buffer): Generator<RevisionRow> {
  for (let start = table.indexOf(LINE_FEED) + 1, end; start < table.length; start = end + 1) {
    end = table.indexOf(LINE_FEED, start);
    if (end === -1) throw new RangeError('The table is cut short.');
    const row = JSON.parse(table.toString('utf8', start, end)) as RevisionRow;
    if (!isSoundRevision(row)) throw new TypeError('A line of the table is not a revision.');
    yield row;
  }
}

/** The time is not checked, because a repair copies it from a record, which anyone may have written. */
function isSoundRevision([rev, batch, , , clock, changes, gaps]: RevisionRow): boolean {
  const hasFacts = Number.isInteger(rev) && typeof batch === 'string' && Number.isFinite(clock);
  return hasFacts && changes.every(isSoundChange) && areSoundGaps(gaps);
}

function isSoundChange(change: ChangeRow): boolean {
  return typeof change[0] === 'string' && isSoundVersion(change[1]) && isSoundVersion(change[2]);
}

function isSoundVersion(version: VersionRow | 0): boolean {
  return version === 0 || (version.length >= 4 && version.every(Number.isInteger));
}
