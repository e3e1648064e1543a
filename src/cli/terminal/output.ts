import { AnnalsError } from '../../errors/index.ts';
import { paint } from './paint.ts';
import { safeLines } from './text.ts';

// Results go to standard output, and everything else to standard error.

const BATCH_LENGTH = 64 * 1024;
const ERASE_LINE = '\r\u001B[2K';

let batch = '';
let written: Promise<void> = Promise.resolve();
let failed = false;
let statusShown = false;
let failureListener: ((error: AnnalsError | undefined) => void) | undefined;

process.stdout.on('error', fail);
process.stderr.on('error', () => {});

/** Calls `listener` when standard output can no longer be written. There is no error if the reader just left. */
export function onOutputFailure(listener: (error: AnnalsError | undefined) => void): void {
  failureListener = listener;
}

/** Writes text to standard output unchanged. All text of one turn of the event loop goes out together. */
export function write(text: string): void {
  if (batch === '') setImmediate(flush);
  batch += text;
  if (batch.length >= BATCH_LENGTH) flush();
}

/** Writes a line to standard output unchanged, so pass users' text through `safe` first. */
export function print(line = ''): void {
  write(`${line}\n`);
}

/** Waits while the reader of standard output is behind. A loop that prints without bound must await this. */
export async function drained(): Promise<void> {
  if (process.stdout.writableNeedDrain) await written;
}

/** Waits until everything printed has left the process. */
export async function finishOutput(): Promise<void> {
  flush();
  await written;
  await new Promise((resolve) => process.stderr.write('', resolve));
}

/** Tells the user something on standard error. Control characters are escaped. */
export function note(text: string): void {
  writeError(`${safeLines(text)}\n`);
}

/** As {@link note}, marked as a warning. */
export function warn(text: string): void {
  writeError(`${paint('yellow', 'warning:', process.stderr)} ${safeLines(text)}\n`);
}

/** As {@link note}, marked as an error. */
export function printError(text: string): void {
  writeError(`${paint('red', 'error:', process.stderr)} ${safeLines(text)}\n`);
}

/** Shows a line on a terminal's standard error until the next output of any kind replaces it. */
export function showStatus(line: string): void {
  writeError(line);
  statusShown = line !== '';
}

function writeError(text: string): void {
  flush();
  eraseStatus();
  process.stderr.write(text);
}

function eraseStatus(): void {
  if (statusShown) process.stderr.write(ERASE_LINE);
  statusShown = false;
}

function flush(): void {
  const text = batch;
  batch = '';
  if (text === '' || failed) return;
  if (process.stdout.isTTY) eraseStatus();
  written = new Promise((resolve) => {
    process.stdout.write(text, (error) => {
      if (error) fail(error);
      resolve();
    });
  });
}

function fail(error: NodeJS.ErrnoException): void {
  if (failed) return;
  failed = true;
  const readerLeft = error.code === 'EPIPE' || error.code === 'ECONNRESET';
  failureListener?.(readerLeft ? undefined : new AnnalsError('FAILED', `The output is incomplete: ${error.message}`));
}
