import { decompress } from '@bokuweb/zstd-wasm';
import { parquetHeader, readPage } from 'hyparquet/src/column.js';
import { DEFAULT_PARSERS } from 'hyparquet/src/convert.js';
import { getSchemaPath } from 'hyparquet/src/schema.js';
import { type Cell, type Column, elementOf, schemaOf } from './columns.ts';
import { check, checkFrame, checkRuns, checkThrift } from './counts.ts';

// The writer puts each column of a group in one page of version 2, with no dictionary. No other page is read.

/** No date is later than this, and every whole number up to it is exact in a double. */
const LARGEST = 8_640_000_000_000_000n;
/** The most bytes that a rising column needs for a cell, and for its head and the padding of its last block. */
const [RISING_CELL_BYTES, RISING_PAGE_BYTES] = [9, 2048];

const same = <T>(value: T): T => value;
const DECODING = {
  codec: 'ZSTD',
  compressors: { ZSTD: (bytes: Uint8Array): Uint8Array => decompress(bytes) },
  parsers: { ...DEFAULT_PARSERS, stringFromBytes: same, timestampFromMilliseconds: same },
} as const;

/** A page whose counts and sizes have been checked. */
export interface Page {
  /** Its size once it is unpacked. */
  size: number;
  /** Throws if a cell is not one that the column can have. */
  cells(): ArrayLike<Cell | undefined>;
}

/** Throws unless the bytes are one page of a column, with so many rows. */
export function openPage(bytes: Buffer, column: Column, rows: number): Page {
  checkThrift(bytes);
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const reader = { view, offset: 0 };
  const header = parquetHeader(reader);
  const { uncompressed_page_size: size, data_page_header_v2: facts } = header;
  const body = bytes.subarray(reader.offset);
  check(header.type === 'DATA_PAGE_V2' && facts !== undefined && header.compressed_page_size === body.length);
  const { num_nulls: nulls, definition_levels_byte_length: levelBytes } = facts;
  check(facts.num_values === rows && facts.num_rows === rows && facts.repetition_levels_byte_length === 0);
  check([size, nulls, levelBytes].every((count) => Number.isInteger(count) && count >= 0));
  check(nulls <= (column.isRequired ? 0 : rows) && facts.is_compressed === true);
  check(facts.encoding === (column.isRising ? 'DELTA_BINARY_PACKED' : 'PLAIN'));
  check(!column.isRising || size <= rows * RISING_CELL_BYTES + RISING_PAGE_BYTES);
  checkRuns(body.subarray(0, levelBytes), rows);
  checkFrame(body.subarray(levelBytes), size - levelBytes);

  const cells = (): ArrayLike<Cell | undefined> => {
    const [element, pathInSchema] = [elementOf(column), [column.name]];
    const schemaPath = getSchemaPath(schemaOf([column]), pathInSchema);
    const decoder = { ...DECODING, type: element.type!, element, pathInSchema, schemaPath };
    const { data = [] } = readPage({ ...reader }, header, decoder as never, undefined, undefined, 0);
    let present = 0;
    for (const cell of data as Iterable<Cell | undefined>) {
      if (cell !== null) present++;
      check(cell !== undefined && (typeof cell !== 'bigint' || (cell <= LARGEST && cell >= -LARGEST)));
    }
    check(data.length === rows && present === rows - nulls);
    return data as Cell[];
  };
  return { size, cells };
}
