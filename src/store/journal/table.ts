import type { Stored } from '../codec/envelope.ts';
import type { Gap } from '../events.ts';
import type { Change, Revision } from './revision.ts';
import type { SegmentFacts } from './summary.ts';

// A segment's table says what changed, and where in its values each version lies. It has a line of JSON for each
// revision, so that a reader need not hold more than one as objects.

/** The revisions that a segment covers. */
export type Span = Pick<SegmentFacts, 'after' | 'through' | 'batch'>;

/** Its bytes are the next in the values. With `start` they are there already, as an earlier change's record. */
type Version = [length: number, rev: number, createRev: number, leased: number, start?: number];
type ChangeRow = [path: string, record: Version | 0, previous: Version | 0, extra?: Pick<Change, 'stamp' | 'inferred'>];
type RevisionRow = [rev: number, batch: string, own: number, time: string, clock: number, ChangeRow[], gaps?: Gap[]];

/** A revision's facts without its values. */
export interface Outline extends Pick<Revision, 'rev' | 'batch' | 'time' | 'clock' | 'gaps'> {
  changes: { path: string; deleted: boolean }[];
}

const LINE_FEED = 0x0a;

// These are classes because V8 may take to making a literal's objects in its old heap, if it once finds a hundred of
// them all alive, as one revision's are. A replay then takes longer, and more memory.

class ReadVersion implements Stored {
  readonly path: string;
  readonly bytes: Buffer;
  readonly rev: number;
  readonly createRev: number;
  readonly leased: boolean;

  constructor(path: string, bytes: Buffer, version: Version) {
    this.path = path;
    this.bytes = bytes;
    this.rev = version[1];
    this.createRev = version[2];
    this.leased = version[3] === 1;
  }
}

class ReadChange implements Change {
  readonly path: string;
  readonly record: Stored | undefined;
  readonly previous: Stored | undefined;
  readonly stamp: Change['stamp'];
  readonly inferred: Change['inferred'];

  constructor(path: string, record: Stored | undefined, previous: Stored | undefined, extra: ChangeRow[3]) {
    this.path = path;
    this.record = record;
    this.previous = previous;
    this.stamp = extra?.stamp;
    this.inferred = extra?.inferred;
  }
}

/** The table, and the versions whose bytes make up the values, in order. */
export function encodeTable(span: Span, revisions: readonly Revision[]): { table: Buffer; versions: Stored[] } {
  const versions: Stored[] = [];
  /** For each path, the bytes of the last record given and where they start. */
  const latest = new Map<string, [bytes: Buffer, start: number]>();
  let offset = 0;
  const versionOf = (stored: Stored | undefined, start?: number): Version | 0 => {
    if (!stored) return 0;
    const version: Version = [stored.bytes.length, stored.rev, stored.createRev, +stored.leased];
    if (start !== undefined) version.push(start);
    else {
      versions.push(stored);
      offset += stored.bytes.length;
    }
    return version;
  };
  const changeRow = ({ path, record, previous, stamp, inferred }: Change): ChangeRow => {
    const last = latest.get(path);
    if (record) latest.set(path, [record.bytes, offset]);
    // Equal revisions would not do: an import adds to the bytes of a record, and a purge takes from them.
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

export function spanOf(table: Buffer): Span {
  return JSON.parse(table.toString('utf8', 0, table.indexOf(LINE_FEED))) as Span;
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

/** With only the changes that are `wanted`. Their bytes are part of `values`. */
export function* revisionsOf(table: Buffer, values: Buffer, wanted?: (path: string) => boolean): Generator<Revision> {
  let offset = 0;
  const startOf = (version: Version | 0): number =>
    version === 0 ? 0 : (version[4] ?? (offset += version[0]) - version[0]);
  const stored = (path: string, version: Version | 0, start: number): Stored | undefined => {
    if (version === 0) return undefined;
    const bytes = values.subarray(start, start + version[0]);
    if (bytes.length !== version[0]) throw new RangeError('The table names more bytes than there are.');
    return new ReadVersion(path, bytes, version);
  };
  for (const [rev, batch, own, time, clock, rows, gaps] of rowsOf(table)) {
    const changes: Change[] = [];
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
    yield JSON.parse(table.toString('utf8', start, end)) as RevisionRow;
  }
}
