import { promisify } from 'node:util';
import { brotliCompress, brotliCompressSync, brotliDecompress, type BrotliOptions, constants } from 'node:zlib';

/** Joins JSON and raw bytes in one buffer: first the JSON's length in four bytes, then the JSON, then the rest. */
export function frame(header: Buffer, ...bodies: Uint8Array[]): Buffer {
  const length = Buffer.allocUnsafe(4);
  length.writeUInt32BE(header.length);
  return Buffer.concat([length, header, ...bodies]);
}

export function unframe(bytes: Buffer): [header: Buffer, rest: Buffer] {
  const end = 4 + bytes.readUInt32BE();
  return [bytes.subarray(4, end), bytes.subarray(end)];
}

/**
 * Frees a buffer whose memory nothing else uses. zlib would otherwise keep it until a full garbage collection. Without
 * this, a replay takes 30% more memory.
 */
export function free(bytes: Buffer): void {
  // A small one may lie in Node's pool, among others' bytes.
  if (bytes.length >= Buffer.poolSize) structuredClone(bytes.buffer, { transfer: [bytes.buffer as ArrayBuffer] });
}

/** The next quality takes three times as long, and makes pods less than a tenth smaller. */
const QUALITY = 1;
/** Each thread that decompresses allocates a whole window, 4 MiB by default. */
const WINDOW_BITS = 19;

/** The most bytes that are unpacked when their number is not known. It is eight times the largest transaction. */
const MOST_UNPACKED = 128 * 2 ** 20;

function options(size: number): BrotliOptions {
  const params = {
    [constants.BROTLI_PARAM_QUALITY]: QUALITY,
    [constants.BROTLI_PARAM_LGWIN]: WINDOW_BITS,
    [constants.BROTLI_PARAM_SIZE_HINT]: size,
  };
  return { params, chunkSize: Math.max(1024, size >> 3) };
}

const [compressAsync, decompressAsync] = [promisify(brotliCompress), promisify(brotliDecompress)];

/** Compresses on the main thread, which suits the small entries of the write path. */
export function compressQuickly(bytes: Buffer): Buffer {
  return brotliCompressSync(bytes, options(bytes.length));
}

/** Compresses off the main thread, which suits segments. */
export function compress(bytes: Buffer): Promise<Buffer> {
  return compressAsync(bytes, options(bytes.length));
}

/** Knowing the `size` of the result lets it come in one piece. A few bytes can unpack to gigabytes, so more is refused. */
export function decompress(bytes: Buffer, size?: number): Promise<Buffer> {
  return decompressAsync(bytes, { chunkSize: (size ?? 65_536) + 64, maxOutputLength: (size ?? MOST_UNPACKED) + 1 });
}
