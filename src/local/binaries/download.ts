import { createHash } from 'node:crypto';
import { chmod, open } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { AnnalsError, messageOf } from '../../errors/index.ts';
import { run } from '../system/run.ts';
import { DownloadProgress, type Output } from './progress.ts';
import type { ProgramRelease } from './releases.ts';

const SILENCE_MS = 30_000;
const MAX_CHECKSUM_BYTES = 1024 * 1024;
const MAX_RELEASE_BYTES = 1024 * 1024 * 1024;

interface DownloadOptions {
  scratch: string;
  output: Output;
  signal?: AbortSignal;
}

/** Downloads a release into `scratch`, checks it, and only then unpacks it. Returns the directory with its programs. */
export async function installRelease(release: ProgramRelease, options: DownloadOptions): Promise<string> {
  const { scratch, signal } = options;
  const name = posix.basename(release.url);
  const path = join(scratch, name);
  const published = await publishedDigest(release, name, signal);
  const actual = await save(release, path, options);
  if (actual !== published) {
    const message =
      `${release.url} does not match its published checksum (${release.algorithm} ${actual}, not ${published}), ` +
      'so it was discarded. Try again; if this persists, something on the way is changing the file.';
    throw new AnnalsError('CORRUPT', message);
  }
  if (release.archiveDirectory === undefined) {
    await chmod(path, 0o755);
    return scratch;
  }
  // The system tar of macOS and Windows also reads zip files. Git's tar, which is often first on PATH, does not.
  const tar = process.platform === 'win32' ? join(process.env.SystemRoot ?? '', 'System32', 'tar.exe') : 'tar';
  await run(tar, ['-x', '--no-same-owner', '-f', path, '-C', scratch], { signal });
  return join(scratch, release.archiveDirectory);
}

async function publishedDigest({ checksumUrl }: ProgramRelease, name: string, signal?: AbortSignal): Promise<string> {
  const chunks: Uint8Array[] = [];
  for await (const { chunk } of fetchChunks(checksumUrl, MAX_CHECKSUM_BYTES, signal)) chunks.push(chunk);
  for (const line of Buffer.concat(chunks).toString().split('\n')) {
    const [, digest, file] = /^([\da-f]{64,128})(?:\s+\*?(\S+))?$/i.exec(line.trim()) ?? [];
    if (digest && (file === undefined || posix.basename(file) === name)) return digest.toLowerCase();
  }
  throw new AnnalsError('UNAVAILABLE', `${checksumUrl} has no checksum for ${name}`);
}

/** Returns the digest of what was written. */
async function save(
  { url, algorithm }: ProgramRelease,
  path: string,
  { output, signal }: DownloadOptions,
): Promise<string> {
  const hash = createHash(algorithm);
  const file = await open(path, 'w');
  let progress: DownloadProgress | undefined;
  try {
    for await (const { chunk, total } of fetchChunks(url, MAX_RELEASE_BYTES, signal)) {
      hash.update(chunk);
      await file.appendFile(chunk);
      (progress ??= new DownloadProgress(output, total)).advance(chunk.length);
    }
  } finally {
    progress?.end();
    await file.close();
  }
  return hash.digest('hex');
}

async function* fetchChunks(
  url: string,
  maxBytes: number,
  signal: AbortSignal | undefined,
): AsyncGenerator<{ chunk: Uint8Array; total: number | undefined }> {
  const request = new AbortController();
  const silence = setTimeout(() => request.abort(new Error(`no answer for ${SILENCE_MS / 1000} s`)), SILENCE_MS);
  try {
    const response = await fetch(url, { signal: signal ? AbortSignal.any([signal, request.signal]) : request.signal });
    if (!response.ok) throw new Error(`status ${response.status}`);
    const total = Number(response.headers.get('content-length')) || undefined;
    let received = 0;
    for await (const chunk of response.body ?? []) {
      silence.refresh();
      received += chunk.length;
      if (Math.max(received, total ?? 0) > maxBytes) throw new Error(`more than the limit of ${maxBytes} bytes`);
      yield { chunk, total };
    }
  } catch (cause) {
    signal?.throwIfAborted();
    // fetch says only that it failed; the reason is inside.
    const reason = messageOf((cause as Error).cause ?? cause) || messageOf(cause);
    throw new AnnalsError('UNAVAILABLE', `${url} could not be fetched (${reason})`, { cause });
  } finally {
    clearTimeout(silence);
    request.abort();
  }
}
