import { mergePages } from '../../../async/index.ts';
import { byPath, chunkRefOf, purgedBytes, type StoredRecord } from '../../core/codec/envelope.ts';
import type { FileRef } from '../../journal/format/archive-link.ts';
import { isEmpty, type RecordChange, type Revision, type RevisionRange } from '../../journal/format/revision.ts';
import { type PackedSegment, Segment } from '../../journal/format/segment.ts';
import type { SegmentSpan } from '../../journal/format/table.ts';
import { joinTimes } from '../../journal/format/times.ts';
import { ALL_REVISIONS, Contents } from '../files/contents.ts';
import { buildFilter, type FilterRef } from '../files/key-filter.ts';
import type { ChangeFile } from '../files/manifest.ts';
import type { RequestFile } from '../files/requests.ts';
import { type RevisionRow, revisionRowsOf } from '../files/revisions.ts';
import {
  byKeyAndRev,
  keysOf,
  PLAIN_COLUMNS,
  type Row,
  rowsOf,
  type RowTable,
  storedCellOf,
  storedRecordOf,
  type Version,
  versionId,
} from '../files/rows.ts';
import { newFileName, successorOf, Timeline } from '../files/timeline.ts';
import { addRequests, type RequestShipment } from './requests.ts';
import { RowMaker } from './row-maker.ts';
import type { BuiltInRules, RegistryFacts } from './rules.ts';
import { addRowTerms, type Effort, writeRevisions, writeRows } from './writers.ts';

/** Sealed history to be written as one change file. */
export interface Shipment {
  span: SegmentSpan;
  /** They may reach past both ends of the span. */
  segments: PackedSegment[];
  /** The large values that they refer to, by id. */
  chunks: Map<string, Uint8Array>;
}

/** Change files to be written anew as one. */
export interface Rewrite {
  files: ChangeFile[];
  /** The new file's range. Changes outside it are left out. */
  span: SegmentSpan;
  effort: Effort;
  /** The timeline that the files lie in, if it is not the one that is written to. */
  from?: string;
}

/** A buffer that has crossed from another thread has lost its class. */
function bufferOf({ buffer, byteOffset, length }: Uint8Array): Buffer {
  return Buffer.from(buffer, byteOffset, length);
}

function withBuffers({ bytes, body, ...rest }: StoredRecord): StoredRecord {
  return { ...rest, bytes: bufferOf(bytes), body: body && bufferOf(body) };
}

function isWithin(rev: number, { after, through }: RevisionRange): boolean {
  return rev > after && rev <= through;
}

/** Everything that makes a Parquet file. It runs in a thread of its own. A job uploads its files and commits nothing. */
export class Jobs {
  readonly #timeline: Timeline;
  readonly #rules: BuiltInRules;

  constructor(timeline: Timeline, rules: BuiltInRules) {
    this.#timeline = timeline;
    this.#rules = rules;
  }

  /** Besides the file, it gives the ranges that a repair of the journal replaced by a gap. */
  async ship(input: Shipment & { registry: RegistryFacts }): Promise<{ file: ChangeFile; lost: RevisionRange[] }> {
    const { span, segments, chunks, registry } = input;
    const revisions: Revision[] = [];
    const lost: RevisionRange[] = [];
    const unpacked = segments.map(({ bytes, summary }) => new Segment(bufferOf(bytes), summary).revisions());
    for (const revision of (await Promise.all(unpacked)).flat()) {
      if (!isWithin(revision.rev, span) || isEmpty(revision)) continue;
      const after = revisions.at(-1)?.rev ?? span.after;
      if (revision.gaps?.some((gap) => gap.lost)) lost.push({ after, through: revision.rev });
      revisions.push(revision);
    }
    const withBody = (stored: StoredRecord | undefined): StoredRecord | undefined => {
      const body = stored && chunks.get(chunkRefOf(stored.bytes)?.id ?? '');
      return body ? { ...stored, body: bufferOf(body) } : stored;
    };
    const maker = new RowMaker(this.#rules, registry);
    const file = await this.#changeFile(span, [this.#rowsOf(revisions, maker, withBody)], [revisions], 'quick');
    return { file: { ...file, times: maker.times }, lost };
  }

  /** The changes of some revisions as one table, for a query. Their large values must come with them. */
  changes({ revisions, registry }: { revisions: Revision[]; registry: RegistryFacts }): Promise<RowTable> {
    const maker = new RowMaker(this.#rules, registry);
    const rows = this.#rowsOf(revisions, maker, (stored) => stored && withBuffers(stored));
    return writeRows(this.#timeline, newFileName('changes', revisions.at(-1)!.rev, 'parquet'), [rows], 'quick');
  }

  /** One table of the snapshot at revision `rev`. The records must be sorted by path. */
  snapshot({
    rev,
    records,
    registry,
  }: {
    rev: number;
    records: StoredRecord[];
    registry: RegistryFacts;
  }): Promise<RowTable> {
    const maker = new RowMaker(this.#rules, registry);
    function* rows(): Generator<Row> {
      for (const record of records)
        yield maker.rowOf({ path: record.path, record: withBuffers(record), previous: undefined });
    }
    return writeRows(this.#timeline, newFileName('snapshots', rev, 'parquet'), [rows()], 'thorough');
  }

  /** Merges files, or cuts one short. It holds one group of each file at a time. */
  async rewrite({ files, span, effort, from = this.#timeline.name }: Rewrite): Promise<ChangeFile> {
    const contents = new Contents(new Timeline(this.#timeline.bucket, from));
    async function* revisions(): AsyncGenerator<RevisionRow[]> {
      for (const file of files) {
        const table = await contents.revisions(file);
        for (const group of table.groups) yield revisionRowsOf(await table.fetch(group), (rev) => isWithin(rev, span));
      }
    }
    const rows = mergePages(
      files.map(({ changes }) => rowsIn(contents, changes, span)),
      byKeyAndRev,
    );
    return { ...(await this.#changeFile(span, rows, revisions(), effort)), times: joinTimes(files) };
  }

  /** A copy of a table in which these versions, named by {@link versionId}, have lost their values. */
  purge({ table, versions }: { table: RowTable; versions: ReadonlySet<string> }): Promise<RowTable> {
    const emptied = (key: string, version: Version | undefined): Version | undefined => {
      if (!version || !versions.has(versionId(key, version))) return version;
      const { rev, createRev, leased, bytes } = storedRecordOf(key, version);
      return { rev, createRev, leased, stored: storedCellOf({ bytes: purgedBytes(bytes) }) };
    };
    const pages = rowsIn(new Contents(this.#timeline), table, ALL_REVISIONS);
    async function* rows(): AsyncGenerator<Row[]> {
      for await (const page of pages) {
        yield page.map((row) => ({
          ...row,
          record: emptied(row.key, row.record),
          previous: emptied(row.key, row.previous),
        }));
      }
    }
    return writeRows(this.#timeline, successorOf(table.name), rows(), 'thorough');
  }

  /** Adds requests to the tables of their days, and gives the new list of tables. */
  requests(shipment: RequestShipment): Promise<RequestFile[]> {
    return addRequests(this.#timeline, shipment);
  }

  /** The key filter of several files together. */
  async filter({ files }: { files: ChangeFile[] }): Promise<FilterRef & FileRef> {
    const contents = new Contents(this.#timeline);
    const terms = new Set<string>();
    for (const { changes } of files) {
      const table = await contents.rows(changes);
      for (const group of table.groups) {
        const fetched = await table.fetch(group);
        const { moved_from: from, moved_to: to } = await fetched(['moved_from', 'moved_to']);
        for (const [at, key] of (await keysOf(fetched)).keys.entries())
          addRowTerms(terms, key, Boolean(from[at] ?? to[at]));
      }
    }
    const { bytes, blocks } = buildFilter(terms);
    const name = newFileName('manifests', files.at(-1)!.through, 'filter');
    return { ...(await this.#timeline.write(name, bytes)), start: 0, blocks };
  }

  /** The rows of some revisions' changes, in order. `complete` makes each version ready to be read. */
  *#rowsOf(
    revisions: readonly Revision[],
    maker: RowMaker,
    complete: (stored: StoredRecord | undefined) => StoredRecord | undefined,
  ): Generator<Row> {
    // The sort is stable, so each key's changes stay in the order of their revisions.
    const changes = revisions
      .flatMap((revision) => revision.changes.map((change): [RecordChange, Revision] => [change, revision]))
      .sort(([a], [b]) => byPath(a, b));
    for (const [change, revision] of changes) {
      yield maker.rowOf({ ...change, record: complete(change.record), previous: complete(change.previous) }, revision);
    }
  }

  async #changeFile(
    span: SegmentSpan,
    rows: Parameters<typeof writeRows>[2],
    revisions: Parameters<typeof writeRevisions>[2],
    effort: Effort,
  ): Promise<ChangeFile> {
    const name = (folder: string): string => newFileName(folder, span.through, 'parquet');
    const changes = await writeRows(this.#timeline, name('changes'), rows, effort);
    return { ...span, changes, ...(await writeRevisions(this.#timeline, name('revisions'), revisions)) };
  }
}

/** A table's whole rows within a range of revisions, one group at a time. */
async function* rowsIn(contents: Contents, ref: RowTable, range: RevisionRange): AsyncGenerator<Row[]> {
  const table = await contents.rows(ref);
  for (const group of table.groups) {
    const fetched = await table.fetch(group);
    const keyed = await keysOf(fetched);
    const rowAt = await rowsOf(fetched, keyed, PLAIN_COLUMNS);
    yield keyed.revs.flatMap((rev, at) => (isWithin(rev, range) ? rowAt(at) : []));
  }
}
