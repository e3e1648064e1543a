import { readFile, rename, writeFile } from 'node:fs/promises';
import { AnnalsError, hasCode, messageOf, unlessForbidden } from '../../errors/index.ts';
import { isBesideHistory, isChange } from '../../events/index.ts';
import { isEventPath } from '../../kinds/index.ts';
import type { Point } from '../../query/index.ts';
import type { HistoryOptions, StreamEvent } from '../../store/index.ts';
import { parseCursor } from '../../store/internal.ts';
import { usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { type EventSearch, eventsPathOf, findEvents, FoundEvents, printEvents } from '../records/cluster-events.ts';
import { checkCoverage, explainAbsence } from '../records/coverage.ts';
import { eventPrinter, isRoutineUpdate } from '../records/events.ts';
import { checkFreshness } from '../records/freshness.ts';
import { checkConditions } from '../records/hints.ts';
import { type Folded, rolloutPrinter } from '../records/history-table.ts';
import type { Reader } from '../records/reader.ts';
import { type SelectionFlags, subjectOf, withBothHalves } from '../records/subject.ts';
import { explainUnnamed, mayBeMirrored } from '../records/unnamed.ts';
import { drained, finishOutput, note, print } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';
import { count, shellWord } from '../terminal/text.ts';
import { formatInstant } from '../terminal/time.ts';
import { events } from './events.ts';

/** Below the history of one object stand its newest Events, as many as are found in this time. */
const [MOST_EVENTS, EVENT_SEARCH_MS] = [20, 2000];

interface HistoryFlags extends SelectionFlags, Omit<HistoryOptions, 'labels' | 'where' | 'signal'> {
  cursorFile?: string;
  all?: boolean;
}

export async function history(cli: Invocation, options: HistoryFlags, path = ''): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'name', 'csv');
  const { since, until, cursorFile, by, reverse, follow, limit = Infinity } = options;
  const { signal } = cli;
  if (since !== undefined && typeof since === typeof until && since > until!) {
    throw usageError('--since is later than --until. Swap them.');
  }
  const after = cursorFile === undefined ? options.after : await readCursor(cursorFile);
  const explainEmptiness = checkConditions(options.where);
  const reader = await cli.reader();
  const interval = describeInterval(since, until);
  const subject = withBothHalves(await subjectOf(reader, path, options));
  const { selection, query, kind, name } = subject;
  const folds = format === 'table' && !options.all;
  const isPlain = [after, cursorFile, by, reverse, options.selector, options.where].every((flag) => flag === undefined);
  if (folds && isPlain && kind && subject.isEvents && !subject.named) return events(cli, options);
  await checkFreshness(cli, reader, selection, until);
  const start = after === undefined || reverse ? since : parseCursor(after).rev;
  const isKnownEmpty = await checkCoverage(cli, reader, subject, { since: start ?? 0, until });
  const present = cursorFile === undefined ? undefined : await reader.resolve({ signal });
  if (since instanceof Date || until instanceof Date) note(`Changes${interval}`);

  const folded: Folded = { routine: 0, underRollouts: 0 };
  // A rollout's outcome is known only to a reader who sees all that came after its cause.
  const foldsRollouts = folds && !reverse && limit === Infinity && by === undefined && options.where === undefined;
  const printer = foldsRollouts ? rolloutPrinter(folded) : eventPrinter(format, false);
  const span = { since, until, after, reverse };
  let [shown, foldedEvents] = [0, 0];
  let last: StreamEvent | undefined;
  let [lacksUsers, hasMatch] = [false, false];
  using progress = new Progress('Reading history');
  try {
    for await (last of reader.history(selection, { ...query, ...span, by, follow, signal })) {
      progress.update(`Reading history: at revision ${last.rev}`);
      hasMatch ||= isChange(last);
      if (folds && 'key' in last && isEventPath(last.key) && (!subject.isEvents || last.type === 'delete')) {
        foldedEvents += Number(last.type === 'create');
      } else if (folds && !foldsRollouts && isRoutineUpdate(last)) folded.routine++;
      else {
        lacksUsers ||= isChange(last) && last.cause === 'mirror' && !last.user && !last.firstSeen;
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

  if (!hasMatch) explainEmptiness();
  if (folded.underRollouts > 0)
    note(`${count(folded.underRollouts, 'change')} folded under rollouts. --all shows them.`);
  if (folded.routine > 0) note(`${count(folded.routine, 'status-only update')} folded away. --all shows them.`);
  else if (shown === 0 && (await isKnownEmpty()) && format === 'table') {
    const why = await explainAbsence(cli, reader, subject, options.namespace, until);
    const [whose, advice] = by === undefined ? ['', ''] : [` by ${by}`, ' --by matches only a whole name.'];
    note(`No changes${whose}${last?.type === 'gap' ? ' on record' : ''}${interval}.${why || advice}`);
  }
  if (by === undefined ? lacksUsers && format === 'table' : await mayBeMirrored(reader, selection))
    await explainUnnamed(cli, reader, { since: start, until, by });
  const inNamespace = options.namespace === undefined ? '' : ` -n ${shellWord(options.namespace)}`;
  if (foldedEvents > 0)
    note(`${count(foldedEvents, 'Kubernetes Event')} folded away. See: ${cli.command} events${inNamespace}`);
  if (format === 'table' && isPlain && kind && name !== undefined && !subject.isEvents && limit === Infinity) {
    const search = { kind, name, namespace: options.namespace, since, until };
    await printEventsAbout(cli, reader, search, `${cli.command} events ${subject.typed}`);
  }
  if (last && shown === limit && !present) note(`Continue with --after ${shellWord(last.cursor)}`);
  if (cursorFile === undefined || !present) return;
  // The cursor moves on to the present even if nothing changed. Otherwise retention would overtake it.
  const reached = last && (shown === limit || last.rev > present.rev) ? last : present;
  await finishOutput();
  signal.throwIfAborted();
  await saveCursor(cursorFile, reached.cursor);
}

/** `command` shows all the Events, and is suggested if these are only the newest. */
async function printEventsAbout(
  cli: Invocation,
  reader: Reader,
  search: Omit<EventSearch, 'limit'>,
  command: string,
): Promise<void> {
  const found = new FoundEvents();
  const signal = AbortSignal.any([cli.signal, AbortSignal.timeout(EVENT_SEARCH_MS)]);
  // The history has been printed. A search that fails or takes too long only stays incomplete.
  await findEvents(reader, { ...search, limit: MOST_EVENTS, signal }, found).catch(() => cli.signal.throwIfAborted());
  if (found.folder.lines.length > 0) print();
  printEvents(found.folder.lines, false);
  const asked = { at: search.until, signal: cli.signal };
  const coverage = await reader.coverage(eventsPathOf(search), asked).catch(unlessForbidden);
  if (!coverage) return note('You may not see the Kubernetes Events about it.');
  const reason = coverage.unrecorded.find(({ kind, partial }) => kind && !partial)?.reason;
  if (reason) note(`Kubernetes Events were not recorded: ${reason}.`);
  else if (!found.isComplete) note(`For older Kubernetes Events: ${command}`);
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
