import { createReadStream } from 'node:fs';
import { addAbortSignal, pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { decoderFor } from '../../text/bytes.ts';
import { unreadable } from '../manifests/text.ts';
import { type LogEntry, LogSplitter } from './splitter.ts';

/** A file's path, or a stream such as `process.stdin`. */
export type AuditSource = string | AsyncIterable<Uint8Array>;

const GZIP = Buffer.from([0x1f, 0x8b]);

/** The first two bytes of a stream, and the whole stream again. */
async function peek(bytes: AsyncIterable<Uint8Array>): Promise<[start: Buffer, all: AsyncIterable<Uint8Array>]> {
  const chunks = bytes[Symbol.asyncIterator]();
  let start = Buffer.alloc(0);
  for (let next; start.length < 2 && !(next = await chunks.next()).done;) start = Buffer.concat([start, next.value]);
  async function* all(): AsyncGenerator<Uint8Array> {
    yield start;
    yield* { [Symbol.asyncIterator]: () => chunks };
  }
  return [start.subarray(0, 2), all()];
}

/** The entries of a log, which may be gzipped, a few at a time. Damaged compression ends it with a broken entry. */
export async function* readLog(source: AuditSource, name: string, signal?: AbortSignal): AsyncGenerator<LogEntry[]> {
  const splitter = new LogSplitter();
  const stream =
    typeof source === 'string' ? createReadStream(source) : source instanceof Readable ? source : Readable.from(source);
  try {
    let [start, bytes] = await peek(signal ? addAbortSignal(signal, stream) : stream);
    if (start.equals(GZIP)) [start, bytes] = await peek(pipeline(bytes, createGunzip(), () => {}));
    const decoder = decoderFor(start, { fatal: false });
    for await (const chunk of bytes) yield splitter.push(decoder.decode(chunk, { stream: true }));
    yield splitter.push('', true);
  } catch (error) {
    signal?.throwIfAborted();
    if (!String((error as NodeJS.ErrnoException).code).startsWith('Z_')) throw unreadable(name, error);
    const rest = splitter.push('', true);
    yield rest.at(-1)?.type === 'broken' ? rest : [...rest, { type: 'broken', line: splitter.line }];
  }
}
