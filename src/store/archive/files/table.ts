import { init } from '@bokuweb/zstd-wasm';
import { type FileMetaData, parquetMetadata, type RowGroup } from 'hyparquet';
import * as z from 'zod';
import { once } from '../../../async/index.ts';
import type { ByteRange } from '../buckets/bucket.ts';
import type { Cell, Column } from './columns.ts';
import { check, checkThrift } from './counts.ts';
import { openPage, type Page } from './page.ts';
import { listOf } from './schemas.ts';
import type { Timeline } from './timeline.ts';

// A table is one Parquet file. Annals adds a checksum for each row group and for the footer, so that a reader can fetch
// and check only the groups that it needs. A file with the right checksums but another layout is damaged too.

/** The key, in a file's own metadata, under which its groups are listed. */
export const GROUPS_KEY = 'annals.groups';
export const MOST_ROWS_IN_A_GROUP = 8192;
/** The most that a group may unpack to. The writers end a group at a small share of this. */
const MOST_UNPACKED = 128 * 2 ** 20;
/** A cell of JSON was once a part of one request to etcd, which holds 1.5 MiB. */
const MOST_JSON_BYTES = 4 * 2 ** 20;

/** Names a table. The footer runs from byte `footer` to the end, and `crc` is its checksum. */
export interface TableRef {
  name: string;
  bytes: number;
  footer: number;
  crc: number;
}

/** The columns of one kind of table, and what its writer notes of each group. */
export interface TableShape<Facts> {
  columns: readonly Column[];
  facts: z.ZodType<Facts>;
}

/** Where a row group lies in its file, and what the writer noted of it. */
export type Group<Facts> = Facts & ByteRange & { index: number; crc: number };

const placesSchema = listOf(z.object({ index: z.int(), start: z.int(), end: z.int(), crc: z.int() }));

/** Loads zstd. It must have resolved before anything is compressed or decompressed. */
export const startZstd = once(init);

/** Where a column's page lies in its file. */
function rangeOf({ columns }: RowGroup, name: string): ByteRange {
  const facts = columns.find(({ meta_data }) => meta_data!.path_in_schema.join() === name)!.meta_data!;
  return { start: Number(facts.data_page_offset), end: Number(facts.data_page_offset + facts.total_compressed_size) };
}

/** A table whose footer has been read. */
export class Table<Facts> {
  readonly groups: readonly Group<Facts>[];
  readonly metadata: FileMetaData;
  readonly columns: readonly Column[];
  readonly #timeline: Timeline;
  readonly #ref: TableRef;

  static async open<Facts>(
    timeline: Timeline,
    ref: TableRef,
    shape: TableShape<Facts>,
    signal?: AbortSignal,
  ): Promise<Table<Facts>> {
    const footer = await timeline.read(ref.name, { start: ref.footer, end: ref.bytes }, ref.crc, signal);
    await startZstd();
    return timeline.checked(ref.name, () => new Table(timeline, ref, shape, footer));
  }

  private constructor(timeline: Timeline, ref: TableRef, { columns, facts }: TableShape<Facts>, footer: Buffer) {
    this.#timeline = timeline;
    this.#ref = ref;
    this.columns = columns;
    // A footer ends in its length and a mark.
    check(footer.readUInt32LE(footer.length - 8) === footer.length - 8);
    checkThrift(footer);
    this.metadata = parquetMetadata(new Uint8Array(footer).buffer, { geoparquet: false });
    this.groups = JSON.parse(this.metadata.key_value_metadata!.find(({ key }) => key === GROUPS_KEY)!.value!);
    check(placesSchema.parse(this.groups).length === this.metadata.row_groups.length);
    for (const [index, group] of this.groups.entries()) {
      facts.parse(group);
      check(group.index === index && group.start >= (this.groups[index - 1]?.end ?? 0) && group.end <= ref.footer);
      const described = this.describe(group);
      check(
        typeof described.num_rows === 'bigint' && described.num_rows > 0 && described.num_rows <= MOST_ROWS_IN_A_GROUP,
      );
      for (const { name } of columns) {
        const { start, end } = rangeOf(described, name);
        check(group.start <= start && start < end && end <= group.end);
      }
    }
  }

  /** A group's part of the footer. */
  describe({ index }: Group<Facts>): RowGroup {
    return this.metadata.row_groups[index]!;
  }

  /** A group as it lies in the file, checked. */
  bytesOf(group: Group<Facts>, signal?: AbortSignal): Promise<Buffer> {
    return this.#timeline.read(this.#ref.name, group, group.crc, signal);
  }

  /** Runs work on what was read from this table. If the work throws, the table is reported as damaged. */
  checked<T>(work: () => T): T {
    return this.#timeline.checked(this.#ref.name, work);
  }

  /** Fetches a group, and checks it. It stays compressed until its columns are asked for. */
  async fetch(group: Group<Facts>, signal?: AbortSignal): Promise<FetchedGroup> {
    const bytes = await this.bytesOf(group, signal);
    const pages = this.checked(() => this.#pagesOf(group, bytes));
    const decode = async <Name extends string>(names: readonly Name[]): Promise<Columns<Name>> =>
      this.checked(() => Object.fromEntries(names.map((name) => [name, pages.get(name)!.cells()])) as Columns<Name>);
    return Object.assign(decode, { checked: this.checked.bind(this) });
  }

  #pagesOf(group: Group<Facts>, bytes: Buffer): Map<string, Page> {
    const described = this.describe(group);
    const pages = new Map<string, Page>();
    let unpacked = 0;
    for (const column of this.columns) {
      const { start, end } = rangeOf(described, column.name);
      const page = openPage(bytes.subarray(start - group.start, end - group.start), column, Number(described.num_rows));
      check((unpacked += page.size) <= MOST_UNPACKED);
      pages.set(column.name, page);
    }
    return pages;
  }
}

/** Some columns of one row group. */
export type Columns<Name extends string> = Record<Name, ArrayLike<Cell | undefined>>;

/** Decodes the named columns of a group that has been fetched. */
export interface FetchedGroup extends Pick<Table<unknown>, 'checked'> {
  <Name extends string>(names: readonly Name[]): Promise<Columns<Name>>;
}

/** The text in a cell that has been read. */
export function textOf(cell: Cell | undefined): string | undefined {
  if (!(cell instanceof Uint8Array)) return typeof cell === 'string' ? cell : undefined;
  return Buffer.from(cell.buffer, cell.byteOffset, cell.length).toString();
}

/** The value in a cell of JSON, or undefined for a null. It throws if the cell holds anything else. */
export function jsonOf(cell: Cell | undefined): unknown {
  const text = textOf(cell);
  if (text === undefined) return undefined;
  check(text.length <= MOST_JSON_BYTES);
  return JSON.parse(text);
}
