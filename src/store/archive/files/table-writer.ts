import { crc32 } from 'node:zlib';
import { compress } from '@bokuweb/zstd-wasm';
import { ByteWriter, type KeyValue, ParquetWriter } from 'hyparquet-writer';
import { type Column, schemaOf } from './columns.ts';
import { type Group, GROUPS_KEY, startZstd, type TableRef } from './table.ts';
import type { Timeline } from './timeline.ts';

/**
 * The level of zstd for cells of some size. For values of a pod's size, level 1 finds the version before as well as
 * level 9 does, in a sixth of the time. It does worse on small cells, and does not look back far enough for large ones.
 */
function levelFor(cellBytes: number): number {
  return cellBytes >= 200 && cellBytes <= 32 * 1024 ? 1 : 9;
}

/** Builds a table in memory, one row group after another, and uploads it. It keeps the thread busy while it encodes. */
export class TableWriter<Row, Facts> {
  readonly #columns: readonly Column<Row>[];
  readonly #output = new ByteWriter();
  readonly #parquet: ParquetWriter;
  readonly #groups: Group<Facts>[] = [];
  readonly #metadata: KeyValue = { key: GROUPS_KEY };
  #rowsInGroup = 1;

  static async create<Row, Facts>(columns: readonly Column<Row>[]): Promise<TableWriter<Row, Facts>> {
    await startZstd();
    return new TableWriter(columns);
  }

  private constructor(columns: readonly Column<Row>[]) {
    this.#columns = columns;
    this.#parquet = new ParquetWriter({
      writer: this.#output,
      schema: schemaOf(columns),
      codec: 'ZSTD',
      compressors: { ZSTD: (bytes) => compress(bytes, levelFor(bytes.length / this.#rowsInGroup)) },
      kvMetadata: [this.#metadata],
      createdBy: 'annals',
    });
  }

  addGroup(rows: readonly Row[], facts: Facts): void {
    const start = this.#output.offset;
    this.#rowsInGroup = rows.length;
    const columnData = this.#columns.map((column) => ({
      name: column.name,
      data: rows.map((row, index) => {
        const cell = column.of(row, rows[index - 1]) ?? null;
        return typeof cell === 'number' ? BigInt(cell) : cell;
      }),
      encoding: column.isRising ? ('DELTA_BINARY_PACKED' as const) : ('PLAIN' as const),
      statistics: column.hasBounds === true,
    }));
    void this.#parquet.write({ columnData, rowGroupSize: rows.length, pageSize: Infinity });
    const crc = crc32(this.#output.getBytes().subarray(start));
    this.#groups.push({ ...facts, index: this.#groups.length, start, end: this.#output.offset, crc });
  }

  /** Stores bytes after the last group, where Parquet readers ignore them, and returns where they start. */
  append(bytes: Uint8Array): number {
    this.#output.appendBytes(bytes);
    return this.#output.offset - bytes.length;
  }

  async upload(timeline: Timeline, name: string): Promise<TableRef> {
    const footer = this.#output.offset;
    this.#metadata.value = JSON.stringify(this.#groups);
    await this.#parquet.finish();
    const bytes = this.#output.getBytes();
    await timeline.write(name, bytes);
    return { name, bytes: bytes.length, footer, crc: crc32(bytes.subarray(footer)) };
  }
}
