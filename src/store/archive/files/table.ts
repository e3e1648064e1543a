import { decompress, init } from '@bokuweb/zstd-wasm';
import { type FileMetaData, parquetMetadata, parquetRead, type RowGroup } from 'hyparquet';
import { once } from '../../../async/index.ts';
import type { ByteRange } from '../buckets/bucket.ts';
import type { Timeline } from './timeline.ts';

// A table is one Parquet file. Annals adds a checksum for each row group and for the footer, so that a reader can fetch
// and check only the groups that it needs.

/** The key, in a file's own metadata, under which its groups are listed. */
export const GROUPS_KEY = 'annals.groups';

/** Names a table. The footer runs from byte `footer` to the end, and `crc` is its checksum. */
export interface TableRef {
  name: string;
  bytes: number;
  footer: number;
  crc: number;
}

/** Where a row group lies in its file, and what the writer noted of it. */
export type Group<Facts> = Facts & ByteRange & { index: number; crc: number };

/** A value as it is read and written. Text is read as bytes, since most of it is only ever copied. */
export type Cell = Uint8Array | string | number | bigint | boolean | null;

/** Loads zstd. It must have resolved before anything is compressed or decompressed. */
export const startZstd = once(init);

const same = <T>(value: T): T => value;
const READ_OPTIONS = {
  compressors: { ZSTD: (bytes: Uint8Array): Uint8Array => decompress(bytes) },
  parsers: { stringFromBytes: same, timestampFromMilliseconds: same },
};

function arrayBufferOf(bytes: Buffer, start = 0, end = bytes.length): ArrayBuffer {
  return bytes.buffer.slice(bytes.byteOffset + start, bytes.byteOffset + end) as ArrayBuffer;
}

/** A table whose footer has been read. */
export class Table<Facts> {
  readonly groups: readonly Group<Facts>[];
  readonly #timeline: Timeline;
  readonly #ref: TableRef;
  readonly metadata: FileMetaData;

  static async open<Facts>(timeline: Timeline, ref: TableRef, signal?: AbortSignal): Promise<Table<Facts>> {
    const footer = await timeline.read(ref.name, { start: ref.footer, end: ref.bytes }, ref.crc, signal);
    await startZstd();
    return new Table(timeline, ref, parquetMetadata(arrayBufferOf(footer)));
  }

  private constructor(timeline: Timeline, ref: TableRef, metadata: FileMetaData) {
    this.#timeline = timeline;
    this.#ref = ref;
    this.metadata = metadata;
    this.groups = JSON.parse(metadata.key_value_metadata!.find(({ key }) => key === GROUPS_KEY)!.value!);
  }

  /** A group's part of the footer. */
  describe({ index }: Group<Facts>): RowGroup {
    return this.metadata.row_groups[index]!;
  }

  /** A group as it lies in the file, checked. */
  bytesOf(group: Group<Facts>, signal?: AbortSignal): Promise<Buffer> {
    return this.#timeline.read(this.#ref.name, group, group.crc, signal);
  }

  /** Fetches a group, and checks it. It stays compressed until its columns are asked for. */
  async fetch(group: Group<Facts>, signal?: AbortSignal): Promise<FetchedGroup> {
    const bytes = await this.bytesOf(group, signal);
    const rowGroup = this.describe(group);
    const metadata = { ...this.metadata, row_groups: [rowGroup], num_rows: rowGroup.num_rows };
    const slice = (start: number, end = group.end): ArrayBuffer =>
      arrayBufferOf(bytes, start - group.start, end - group.start);
    const file = { byteLength: this.#ref.bytes, slice };
    return async <Name extends string>(names: readonly Name[]) => {
      const columns = {} as Columns<Name>;
      await parquetRead({
        ...READ_OPTIONS,
        file,
        metadata,
        columns: [...names],
        // The writer puts each column of a group in one page, so each comes in one piece.
        onChunk: ({ columnName, columnData }) => void (columns[columnName as Name] = columnData as Cell[]),
      });
      return columns;
    };
  }
}

/** Some columns of one row group. */
export type Columns<Name extends string> = Record<Name, ArrayLike<Cell | undefined>>;

/** Decodes the named columns of a group that has been fetched. */
export type FetchedGroup = <Name extends string>(names: readonly Name[]) => Promise<Columns<Name>>;

/** The text in a cell that has been read. */
export function textOf(cell: Cell | undefined): string | undefined {
  if (!(cell instanceof Uint8Array)) return typeof cell === 'string' ? cell : undefined;
  return Buffer.from(cell.buffer, cell.byteOffset, cell.length).toString();
}
