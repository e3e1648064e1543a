import { readFile, rename, writeFile } from 'node:fs/promises';
import { AnnalsError, hasCode, messageOf } from '../../errors/index.ts';
import { isBesideHistory } from '../../events/index.ts';
import type { Point } from '../../query/index.ts';
import type { HistoryOptions, StreamEvent } from '../../store/index.ts';
import { usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { eventPrinter, isStatusUpdate } from '../records/events.ts';
import { checkFreshness } from '../records/freshness.ts';
import { type SelectionFlags, subjectOf } from '../records/subject.ts';
import { drained, finishOutput, note } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';
import { count, shellWord } from '../terminal/text.ts';
import { formatInstant } from '../terminal/time.ts';

interface HistoryFlags extends SelectionFlags, Omit<HistoryOptions, 'labels' | 'where' | 'signal'> {
  cursorFile?: string;
  all?: boolean;
}

export async function history(cli: Invocation, options: HistoryFlags, path = ''): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'name');
  const { since, until, cursorFile, by, reverse, follow, limit = Infinity } = options;
  const { signal } = cli;
  if (since !== undefined && typeof since === typeof until && since > until!) {
    throw usageError('--since is later than --until. Swap them.');
  }
  const after = cursorFile === undefined ? options.after : await readCursor(cursorFile);
  const registry = await cli.connect();
  const interval = describeInterval(since, until);
  const { selection, query } = await subjectOf(registry, path, options);
  await checkFreshness(cli, registry, selection, until);
  const present = cursorFile === undefined ? undefined : await registry.resolve({ signal });
  if (since instanceof Date || until instanceof Date) note(`Changes${interval}`);

  const printer = eventPrinter(format, false);
  const folds = format === 'table' && !options.all;
  const span = { since, until, after, reverse };
  let [shown, folded] = [0, 0];
  let last: StreamEvent | undefined;
  using progress = new Progress('Reading history');
  try {
    for await (last of registry.history(selection, { ...query, ...span, by, follow, signal })) {
      progress.update(`Reading history: at revision ${last.rev}`);
      if (folds && isStatusUpdate(last)) folded++;
      else {
        await printer.add(last);
        await drained();
        if (!isBesideHistory(last) && ++shown === limit) break;
      }
    }
  } catch (error) {
    // The rows read so far are still true. A JSON array is left unclosed, so that no script takes it as complete.
    if (format === 'table') printer.flush?.();
    if (!hasCode(error, 'ARCHIVE_UNAVAILABLE') || reverse || (since ?? after) !== undefined) throw error;
    const advice = 'With no start, history begins in the archive. For recent changes, add --since or --reverse.';
    throw new AnnalsError(error.code, `${error.message}\n${advice}`, { cause: error });
  }
  printer.flush?.();

  if (folded > 0) note(`${count(folded, 'status-only update')} folded away. --all shows them.`);
  else if (shown === 0 && format === 'table') note(`No changes${last ? ' on record' : ''}${interval}.`);
  if (last && shown === limit && !present) note(`Continue with --after ${shellWord(last.cursor)}`);
  if (cursorFile === undefined || !present) return;
  // The cursor moves on to the present even if nothing changed. Otherwise retention would overtake it.
  const reached = last && (shown === limit || last.rev > present.rev) ? last : present;
  await finishOutput();
  signal.throwIfAborted();
  await saveCursor(cursorFile, reached.cursor);
}

function describeInterval(since: Point | undefined, until: Point | undefined): string {
  const bound = (word: string, point: Point | undefined): string =>
    point === undefined ? '' : ` ${word} ${point instanceof Date ? formatInstant(point) : `revision ${point}`}`;
  return bound('since', since) + bound('until', until);
}

async function readCursor(file: string): Promise<string | undefined> {
  try {
    return (await readFile(file, 'utf8')).trim() || undefined;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw usageError(`The cursor file cannot be read: ${messageOf(error)}`);
  }
}

async function saveCursor(file: string, cursor: string): Promise<void> {
  try {
    await writeFile(`${file}.new`, `${cursor}\n`, { flush: true });
    await rename(`${file}.new`, file);
  } catch (cause) {
    const message = `The cursor was not saved, so the next run repeats these changes: ${messageOf(cause)}`;
    throw new AnnalsError('FAILED', message, { cause });
  }
}
