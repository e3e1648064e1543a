import { createReadStream, createWriteStream } from 'node:fs';
import { mkdtemp, rm, stat } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { AnnalsError, messageOf } from '../../../errors/index.ts';
import type { ExportLine } from './lines.ts';
import { parseExport } from './parse.ts';
import type { ImportOptions, ImportSource } from './types.ts';

/** An export that can be read twice: to check it, and to import it. */
export interface ExportFile extends AsyncDisposable {
  lines(phase: 'checking' | 'writing'): AsyncGenerator<ExportLine>;
}

export async function openExport(source: ImportSource, options: ImportOptions): Promise<ExportFile> {
  if (typeof source !== 'string') return copied(source, 'The input', options);
  const found = await stat(source).catch((cause: unknown) => {
    throw unreadable(source, cause);
  });
  if (found.isDirectory()) throw new AnnalsError('INVALID', `${source} is a folder. Name a file.`);
  // A pipe, as from <(gunzip -c …), can be read only once.
  if (!found.isFile()) return copied(createReadStream(source), source, options);
  return { lines: reader(source, source, found.size, options), [Symbol.asyncDispose]: async () => {} };
}

function unreadable(name: string, cause: unknown): AnnalsError {
  return new AnnalsError('INVALID', `Cannot read ${name}: ${messageOf(cause)}`, { cause });
}

async function copied(
  source: Exclude<ImportSource, string>,
  name: string,
  options: ImportOptions,
): Promise<ExportFile> {
  const folder = await mkdtemp(join(tmpdir(), 'annals-import-'));
  const path = join(folder, 'export.jsonl');
  const remove = (): Promise<void> => rm(folder, { recursive: true, force: true });
  let done = 0;
  async function* counted(parts: typeof source): typeof source {
    for await (const part of parts) {
      yield part;
      done += Buffer.byteLength(part);
      options.onProgress?.({ phase: 'checking', done });
    }
  }
  try {
    await pipeline(source, counted, createWriteStream(path), { signal: options.signal });
  } catch (error) {
    await remove();
    options.signal?.throwIfAborted();
    throw error instanceof AnnalsError ? error : unreadable(name, error);
  }
  return { lines: reader(path, name, done, options), [Symbol.asyncDispose]: remove };
}

function reader(path: string, name: string, total: number, { signal, onProgress }: ImportOptions): ExportFile['lines'] {
  async function* read(): AsyncGenerator<Buffer> {
    try {
      yield* createReadStream(path, { highWaterMark: 256 * 1024 }) as AsyncIterable<Buffer>;
    } catch (error) {
      throw unreadable(name, error);
    }
  }
  async function* counted(phase: 'checking' | 'writing'): AsyncGenerator<Buffer> {
    let done = 0;
    for await (const part of read()) {
      signal?.throwIfAborted();
      yield part;
      done += part.length;
      onProgress?.({ phase, done, total });
    }
  }
  return (phase) => parseExport(counted(phase), name);
}
