import { createReadStream } from 'node:fs';
import { messageOf } from '../../errors/index.ts';
import { InputError } from './input-error.ts';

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

function encodingOf([first, second]: Uint8Array): string {
  if (first === 0xff && second === 0xfe) return 'utf-16le';
  return first === 0xfe && second === 0xff ? 'utf-16be' : 'utf-8';
}

/** Decodes UTF-8, or UTF-16 with a byte order mark. Anything else is refused, rather than read with wrong letters. */
function decodeText(bytes: Uint8Array, name: string): string {
  const encoding = encodingOf(bytes);
  const refuse = (text: string, culprit: string): never => {
    const line = text.slice(0, text.indexOf(culprit)).split('\n').length;
    const message = 'This is not UTF-8 text, nor UTF-16 with a byte order mark. Save it as UTF-8.';
    throw new InputError([{ file: name, line, message }]);
  };
  let text: string;
  try {
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    return refuse(new TextDecoder(encoding).decode(bytes), '\uFFFD');
  }
  return text.includes('\0') ? refuse(text, '\0') : text;
}

/** Reads a file, or standard input for `-`. The `name` is for messages. */
export async function readText(path: string, signal?: AbortSignal): Promise<{ name: string; text: string }> {
  const name = path === '-' ? 'standard input' : path;
  const stream = path === '-' ? process.stdin : createReadStream(path);
  const chunks: Buffer[] = [];
  let size = 0;
  const stop = (): void => void stream.destroy();
  signal?.throwIfAborted();
  signal?.addEventListener('abort', stop);
  try {
    for await (const chunk of stream as AsyncIterable<Buffer>) {
      if ((size += chunk.length) > MAX_INPUT_BYTES) break;
      chunks.push(chunk);
    }
  } catch (error) {
    signal?.throwIfAborted();
    throw unreadable(name, error);
  } finally {
    signal?.removeEventListener('abort', stop);
  }
  if (size > MAX_INPUT_BYTES) {
    const message = `A file may have ${MAX_INPUT_BYTES / 2 ** 20} MiB, and this has more. Split it.`;
    throw new InputError([{ file: name, message }], 'TOO_LARGE');
  }
  return { name, text: decodeText(Buffer.concat(chunks), name) };
}
