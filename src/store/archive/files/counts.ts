// The libraries that read Parquet and zstd believe every count and size in a file, so a few bytes could make them fill
// the memory. These functions check such numbers first. Each throws a RangeError if one is not true.

/** The types of Thrift's compact protocol that Parquet uses. */
const [TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, STRUCT] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 12];
const MOST_LEVELS = 16;
const ZSTD_MAGIC = 0xfd2fb528;

export function check(isTrue: boolean): asserts isTrue {
  if (!isTrue) throw new RangeError('The file is not as Annals writes it.');
}

/** Reads bytes in turn, and never past their end. */
class Cursor {
  offset = 0;
  readonly #bytes: Buffer;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  byte(): number {
    return this.#bytes.readUInt8(this.offset++);
  }

  skip(count: number): void {
    check((this.offset += count) <= this.#bytes.length);
  }

  /** A whole number of up to 64 bits, in groups of seven. A very large one is rounded. */
  varint(): number {
    for (let value = 0, shift = 0; ; shift += 7) {
      const byte = this.byte();
      value += (byte & 0x7f) * 2 ** shift;
      if (byte < 0x80) return value;
      check(shift < 63);
    }
  }
}

function skipValue(cursor: Cursor, type: number, level: number): void {
  check(level < MOST_LEVELS);
  if (type === BYTE || type === DOUBLE) cursor.skip(type === BYTE ? 1 : 8);
  else if (type === I16 || type === I32 || type === I64) cursor.varint();
  else if (type === BINARY) cursor.skip(cursor.varint());
  else if (type === LIST) {
    const head = cursor.byte();
    const itemType = [TRUE, FALSE].includes(head & 15) ? BYTE : head & 15;
    for (let left = head >> 4 === 15 ? cursor.varint() : head >> 4; left > 0; left--)
      skipValue(cursor, itemType, level + 1);
  } else if (type === STRUCT) {
    for (let head = cursor.byte(); (head & 15) !== 0; head = cursor.byte()) {
      if (head >> 4 === 0) cursor.varint();
      skipValue(cursor, head & 15, level + 1);
    }
  } else check(type === TRUE || type === FALSE);
}

/** Checks that the footer or page header at the start of some bytes has every item that its lists claim. */
export function checkThrift(bytes: Buffer): void {
  skipValue(new Cursor(bytes), STRUCT, 0);
}

/** Checks that the runs of bits that tell which cells are null cover a page's rows, and no more. */
export function checkRuns(bytes: Buffer, rows: number): void {
  const cursor = new Cursor(bytes);
  for (let left = rows; left > 0;) {
    const head = cursor.varint();
    const [isPacked, length] = [head % 2 === 1, Math.floor(head / 2)];
    // Packed bits come in whole bytes, so the last run may be up to seven too long.
    check(length > 0 && length <= (isPacked ? Math.ceil(left / 8) : left));
    cursor.skip(isPacked ? length : 1);
    left -= isPacked ? 8 * length : length;
  }
}

/** Checks that a zstd frame claims this size. zstd itself then unpacks no more. */
export function checkFrame(bytes: Buffer, size: number): void {
  const flags = bytes.readUInt8(4);
  const isSingle = (flags & 0x20) !== 0;
  const [start, width] = [isSingle ? 5 : 6, 2 ** (flags >> 6)];
  // The two lowest flags are those of a dictionary. Annals uses none, and no size of eight bytes.
  check(bytes.readUInt32LE() === ZSTD_MAGIC && (flags & 3) === 0 && width < 8 && (isSingle || width > 1));
  check(bytes.readUIntLE(start, width) + (width === 2 ? 256 : 0) === size);
}
