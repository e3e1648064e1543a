import { createReadStream } from 'node:fs';
import { onAbort } from '../../async/index.ts';
import { messageOf } from '../../errors/index.ts';
import { decodeText } from '../../text/bytes.ts';
import { InputError } from '../../text/index.ts';

/** The most that is read from one file, or from standard input. */
const MAX_INPUT_BYTES = 64 * 2 ** 20;

const FILE_FAULTS: Record<string, string> = {
  ENOENT: 'There is no such file or folder.',
  EACCES: 'Permission to read it is denied.',
  EISDIR: 'This is a folder. Name a file.',
};

/** A failure to open or read a file, as an {@link InputError}. */
export function unreadable(file: string, error: unknown): InputError {
  const message = FILE_FAULTS[(error as NodeJS.ErrnoException).code ?? ''] ?? messageOf(error);
  return new InputError([{ file, message }]);
}

/** Reads a file, or standard input for `-`. The `name` is for messages. */
export async function readText(
  path: string,
  { signal, maxBytes = MAX_INPUT_BYTES }: { signal?: AbortSignal; maxBytes?: number } = {},
): Promise<{ name: string; text: string }> {
  const name = path === '-' ? 'standard input' : path;
  const stream = path === '-' ? process.stdin : createReadStream(path);
  const chunks: Buffer[] = [];
  let size = 0;
  signal?.throwIfAborted();
  const stopListening = onAbort(signal, () => stream.destroy());
  try {
    for await (const chunk of stream as AsyncIterable<Buffer>) {
      if ((size += chunk.length) > maxBytes) break;
      chunks.push(chunk);
    }
  } catch (error) {
    signal?.throwIfAborted();
    throw unreadable(name, error);
  } finally {
    stopListening();
  }
  if (size > maxBytes) {
    const message = `A file may have ${maxBytes / 2 ** 20} MiB, and this has more. Split it.`;
    throw new InputError([{ file: name, message }], 'TOO_LARGE');
  }
  return { name, text: decodeText(Buffer.concat(chunks), name) };
}
