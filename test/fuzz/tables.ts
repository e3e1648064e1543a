import { crc32 } from 'node:zlib';
import { compress } from '@bokuweb/zstd-wasm';
import fc from 'fast-check';
import { ByteWriter, ParquetWriter } from 'hyparquet-writer';
import { type Cell, type Column, schemaOf } from '../../src/store/archive/files/columns.ts';
import { GROUPS_KEY, startZstd } from '../../src/store/archive/files/table.ts';
import { alteredJson, damaged, mostly, overwritten } from './mutate.ts';

// An input is a Parquet file after five bytes: whether its checksums are to be checked, and that of its footer. Leaving
// them unchecked stands for a file whose maker has put the right checksums on the wrong content.

await startZstd();

/** A valid table of one group. */
export interface SampleTable {
  columns: readonly Column<any>[];
  rows: readonly unknown[];
  facts: object;
}

/** How a file differs from the one that Annals would write. */
interface Alteration {
  /** The first row's cell in a column. */
  cell?: [column: string, Cell];
  /** The list of groups. */
  groups?: (valid: object[]) => string;
  /** Gives the compressed bytes of a page, which has this place among the columns. */
  page?: (plain: Buffer, index: number) => Uint8Array | undefined;
}

export function tableFile({ columns, rows, facts }: SampleTable, { cell, groups, page }: Alteration = {}): Buffer {
  const [writer, listed] = [new ByteWriter(), { key: GROUPS_KEY, value: '' }];
  let pages = 0;
  const ZSTD = (plain: Uint8Array) => page?.(Buffer.from(plain), pages++) ?? compress(plain, 1);
  const parquet = new ParquetWriter({
    writer,
    schema: schemaOf(columns),
    codec: 'ZSTD',
    compressors: { ZSTD },
    kvMetadata: [listed],
  });
  const columnData = columns.map((column) => ({
    name: column.name,
    data: rows.map((row, index) => {
      const value = index === 0 && cell?.[0] === column.name ? cell[1] : (column.of(row, rows[index - 1]) ?? null);
      return typeof value === 'number' ? BigInt(value) : value;
    }),
    encoding: column.isRising ? ('DELTA_BINARY_PACKED' as const) : ('PLAIN' as const),
    statistics: column.hasBounds === true,
  }));
  void parquet.write({ columnData, rowGroupSize: rows.length, pageSize: Infinity });
  const footer = writer.offset;
  const valid = [{ ...facts, index: 0, start: 4, end: footer, crc: crc32(writer.getBytes().subarray(4)) }];
  listed.value = (groups ?? JSON.stringify)(valid);
  void parquet.finish();
  const head = Buffer.alloc(5);
  head.writeUInt32BE(crc32(writer.getBytes().subarray(footer)), 1);
  return Buffer.concat([head, writer.getBytes()]);
}

/** A zstd frame that truly unpacks to 600 MiB, in blocks that each repeat one byte. */
export function zstdBomb(): Buffer {
  const [blocks, blockBytes] = [4800, 2 ** 17];
  const frame = Buffer.alloc(10 + 4 * blocks);
  frame.write('28b52ffd8038', 'hex');
  frame.writeUInt32LE(blocks * blockBytes, 6);
  for (let at = 0; at < blocks; at++) frame.writeUIntLE(blockBytes * 8 + 2 + Number(at === blocks - 1), 10 + 4 * at, 3);
  return frame;
}

function cellsOf({ type }: Column): fc.Arbitrary<Cell> {
  if (type === 'flag') return fc.constantFrom(null, true, false);
  if (type === 'integer' || type === 'time') return fc.constantFrom(null, 0n, -1n, 2n ** 53n, -(2n ** 62n));
  const json = alteredJson(fc.constantFrom<unknown>([{ paths: ['a'] }], { stamp: { actor: 'a' } }, ['a']));
  const bytes = fc.oneof(
    fc.uint8Array(),
    json.map((text) => Buffer.from(text)),
  );
  return fc.option(bytes, { freq: 3 });
}

/** Files that differ from a valid one in a cell, in the list of groups, inside a page, or in any of their bytes. */
export function tableFiles(sample: SampleTable): fc.Arbitrary<Buffer> {
  const { columns, facts } = sample;
  const valid = tableFile(sample);
  const withCell = fc
    .constantFrom(...columns)
    .chain((column) => cellsOf(column).map((cell) => tableFile(sample, { cell: [column.name, cell] })));
  const group = { ...facts, index: 0, start: 4, end: valid.length - 13 - valid.readUInt32LE(valid.length - 8), crc: 0 };
  const withGroups = alteredJson(fc.constant([group])).map((text) => tableFile(sample, { groups: () => text }));

  const plainPages: Buffer[] = [];
  tableFile(sample, { page: (plain) => void plainPages.push(plain) });
  const withPage = (index: number, packed: Uint8Array): Buffer =>
    tableFile(sample, { page: (_, at) => (at === index ? packed : undefined) });
  const place = fc.nat(columns.length - 1);
  const inPage = place.chain((index) =>
    overwritten(fc.constant(plainPages[index]!)).map((plain) => withPage(index, compress(plain, 1))),
  );
  const bombs = place.map((index) => withPage(index, zstdBomb()));

  const file = fc.constant(valid.subarray(5));
  const anyBytes = fc
    .tuple(fc.constantFrom(0, 0, 0, 1), fc.oneof(overwritten(file), overwritten(file), damaged(file)))
    .map(([isChecked, bytes]) => Buffer.concat([Buffer.of(isChecked), valid.subarray(1, 5), bytes]));
  return mostly(fc.oneof(withCell, withGroups, inPage, anyBytes, anyBytes), bombs);
}
