import { link, open } from 'node:fs/promises';
import type { ByteRange } from './bucket.ts';
import type { Call } from './calls.ts';

/** The codes with which the system says that nothing is at a path. */
export const MISSING = ['ENOENT', 'ENOTDIR'];

/** The result of `work`, or undefined if it fails with one of the system's error `codes`. */
export async function ignoring<T>(codes: readonly string[], work: Promise<T>): Promise<T | undefined> {
  try {
    return await work;
  } catch (error) {
    if (codes.includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw error;
  }
}

/** Reads a file, or as much of a range as the file has. Returns undefined if the path names a folder. */
export async function readRange(path: string, range: ByteRange | undefined, call: Call): Promise<Buffer | undefined> {
  const file = await open(path, 'r');
  try {
    const stats = await file.stat();
    if (!stats.isFile()) return undefined;
    const { start, end } = range ?? { start: 0, end: stats.size };
    const bytes = Buffer.alloc(Math.max(0, Math.min(end, stats.size) - start));
    call.allowFor(bytes.length);
    let filled = 0;
    while (filled < bytes.length) {
      call.signal.throwIfAborted();
      const { bytesRead } = await file.read(bytes, filled, bytes.length - filled, start + filled);
      if (bytesRead === 0) break;
      filled += bytesRead;
    }
    return bytes.subarray(0, filled);
  } finally {
    await file.close();
  }
}

/** Writes a new file, and waits until its content is on disk. */
export async function writeDurably(path: string, bytes: Uint8Array, signal: AbortSignal): Promise<void> {
  const file = await open(path, 'wx');
  try {
    await file.writeFile(bytes, { signal });
    await file.sync();
  } finally {
    await file.close();
  }
}

/** Gives a file a second name. Unlike a rename, a link never replaces a file: if `to` exists, this returns false. */
export async function linkIfFree(from: string, to: string): Promise<boolean> {
  const linked = link(from, to).then(() => true);
  return (await ignoring(['EEXIST'], linked)) ?? false;
}

/** Waits until the names in a folder are on disk. */
export async function syncFolder(path: string): Promise<void> {
  // Windows and some network file systems cannot sync a folder.
  if (process.platform === 'win32') return;
  const folder = await open(path, 'r');
  try {
    await ignoring(['EINVAL', 'ENOTSUP'], folder.sync());
  } finally {
    await folder.close();
  }
}
