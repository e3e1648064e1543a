import { createWriteStream } from 'node:fs';
import { realpath, rename, rm, stat } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { AnnalsError, messageOf } from '../../errors/index.ts';
import { usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { printData } from '../terminal/formats.ts';
import { drained, finishOutput, note, print, warn, write } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';
import { count, safe, shellWord } from '../terminal/text.ts';

/** The error codes which mean that the user gave a bad file name. */
const BAD_NAME = new Set(['ENOENT', 'ENOTDIR', 'EISDIR', 'EACCES']);

export async function exportTo(cli: Invocation, { after }: { after?: string }, file: string): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  if (file === '') throw usageError('The file name is empty. For standard output, write -.');
  const { signal } = cli;
  const registry = await cli.connect();
  using progress = new Progress('Exporting');
  const lines = registry.export({
    after,
    onProgress: ({ done, total }) => progress.update('Exporting', done / total),
    signal,
  });
  await (file === '-' ? toOutput(lines, signal) : toFile(lines, file, signal));
  progress.stop();

  const summary = lines.summary!;
  const { records, changes, rev, cursor, warnings } = summary;
  const message =
    `Exported ${count(records, 'record')} and ${count(changes, 'change')}, up to revision ${rev}. ` +
    `Continue with --after ${shellWord(cursor)}`;
  if (file === '-') note(message);
  else if (format === 'table') print(safe(message));
  else await printData(format, summary);
  for (const warning of warnings) warn(warning);
}

async function toOutput(lines: AsyncIterable<string>, signal: AbortSignal): Promise<void> {
  for await (const text of lines) {
    write(text);
    await drained();
  }
  await finishOutput();
  signal.throwIfAborted();
}

/** An earlier file of the same name stays until the export is complete. A pipe or a device is written directly. */
async function toFile(lines: AsyncIterable<string>, file: string, signal: AbortSignal): Promise<void> {
  const target = await realpath(file).catch(() => file);
  const direct = (await stat(file).catch(() => undefined))?.isFile() === false;
  const draft = `${target}.${process.pid}.partial`;
  try {
    await pipeline(lines, createWriteStream(direct ? file : draft, { mode: 0o600, flush: !direct }), { signal });
    if (!direct) await rename(draft, target);
  } catch (cause) {
    await rm(draft, { force: true }).catch(() => {});
    const { syscall, code = '' } = cause as NodeJS.ErrnoException;
    if (syscall === undefined) throw cause;
    const why = messageOf(cause).replace(/, \w+ '.*$/s, '');
    throw new AnnalsError(BAD_NAME.has(code) ? 'INVALID' : 'FAILED', `${file} cannot be written: ${why}.`, { cause });
  }
}
