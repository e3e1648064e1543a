import { AnnalsError, hasCode, unlessForbidden } from '../../errors/index.ts';
import { anyHomeOf, authorOf, companionOf, describeCascade, healthOf, problemsOf, textAt } from '../../kinds/index.ts';
import { type Entry, isChange } from '../../store/index.ts';
import { usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { checkCoverage, explainNamespace } from '../records/coverage.ts';
import { printEntry } from '../records/entries.ts';
import { checkFreshness } from '../records/freshness.ts';
import { isRowFormat, rowPrinter } from '../records/listing.ts';
import { type AsOf, resolveAsOf } from '../records/points.ts';
import type { Reader } from '../records/reader.ts';
import { type SelectionFlags, type Subject, subjectOf } from '../records/subject.ts';
import { type AnyFormat, FORMATS, printData } from '../terminal/formats.ts';
import { note } from '../terminal/output.ts';
import { formatInstant } from '../terminal/time.ts';

/** How long `get` searches the history to explain why a record is absent. */
const SEARCH_MS = 2000;

export async function get(cli: Invocation, options: AsOf & SelectionFlags, path: string, name?: string): Promise<void> {
  const format = cli.format(...FORMATS, 'wide', 'custom-columns', 'csv');
  const reader = await cli.reader();
  const subject = await subjectOf(reader, name === undefined ? path : `${path}/${name}`, options);
  const rev = await resolveAsOf(cli, reader, options);
  const [entry] = await Promise.all([
    find(cli, reader, subject, rev),
    checkFreshness(cli, reader, subject.selection, options.at),
  ]);
  if (entry) return printFound(cli, reader, format, entry, { rev, at: options.at });
  const moved = await findMoved(cli, reader, subject, rev);
  if (moved) {
    const where = `The object ${rev === undefined ? 'is' : 'was then'} filed under ${moved.key}`;
    // A script that names a path gets that path or nothing.
    if (format !== 'table') throw new AnnalsError('NOT_FOUND', `There is no record at ${subject.typed}. ${where}.`);
    note(`${where}.`);
    return printEntry(format, moved);
  }
  const at = options.at ?? rev;
  const isKnownEmpty = await checkCoverage(cli, reader, { ...subject, named: true }, { at });
  const absence = (await isKnownEmpty())
    ? `${subject.typed} ${rev === undefined ? 'does not exist' : `did not exist at revision ${rev}`}.`
    : `There is no record of ${subject.typed}, so it is not known whether it ${rev === undefined ? 'exists' : 'existed'}.`;
  const why =
    (await explainAbsence(cli, reader, subject, rev)) || (await explainNamespace(cli, reader, options.namespace, at));
  throw new AnnalsError('NOT_FOUND', absence + why);
}

async function printFound(
  cli: Invocation,
  reader: Reader,
  format: Exclude<AnyFormat, 'markdown'>,
  entry: Entry,
  { rev, at }: AsOf,
): Promise<void> {
  if (format === 'table') return printEntry(format, entry, await nodeHealth(cli, reader, entry, rev));
  if (format === 'manifest') {
    const { manifestAt } = await import('../records/past-manifests.ts');
    return printData('yaml', await manifestAt(cli, reader, entry, rev));
  }
  if (!isRowFormat(format)) return printEntry(format, entry);
  const printer = await rowPrinter(cli, reader, format, { selection: entry.key, rev: () => rev, at });
  await printer.add(entry);
  await printer.end?.({});
}

async function find(
  cli: Invocation,
  reader: Reader,
  { selection, named, typed }: Subject,
  rev: number | undefined,
): Promise<Entry | undefined> {
  const options = { rev, signal: cli.signal };
  const listing = `${cli.command} list ${typed}`;
  if (!named) {
    await reader.checkKey(String(selection)).catch(async (error: unknown) => {
      if (!hasCode(error, 'INVALID')) throw error;
      // If the path is not a valid selection either, this call throws the error that says why.
      await reader.staleness(selection);
      const why = selection === typed ? error.message : `${typed} is not one record.`;
      throw usageError(`${why}\nGive a full path or KIND/NAME -n NAMESPACE, or list the records: ${listing}`);
    });
    if (typeof selection === 'string') return reader.get(selection, options);
  }
  const { items, invalid } = await reader.list(selection, { ...options, limit: 2 });
  const [first, second] = [...items, ...invalid];
  if (second) throw usageError(`${typed} names several records. Give one of the paths from: ${listing}`);
  // Only `get` tells the user, and says why a record cannot be read.
  return first && ((await reader.get(first.key, options)) ?? items[0]);
}

/** A node's health, from both of its records, with the reasons if it is unwell. Undefined for anything else. */
async function nodeHealth(cli: Invocation, reader: Reader, entry: Entry, rev?: number): Promise<string | undefined> {
  const path = companionOf(entry.key);
  const other = path && (await reader.get(path, { rev, signal: cli.signal }).catch(unlessForbidden));
  if (!other) return undefined;
  const { label } = healthOf(entry.key, entry.value, healthOf(other.key, other.value));
  const reasons = [entry, other].flatMap(({ key, value }) => problemsOf(key, value)).map(({ reason }) => reason);
  return reasons.length > 0 ? `${label} (${reasons.join(', ')})` : label;
}

/** The pod or workload that a full path names, if it has moved to or from that path and is filed elsewhere at `rev`. */
async function findMoved(
  { signal }: Invocation,
  reader: Reader,
  { selection, named }: Subject,
  rev: number | undefined,
): Promise<Entry | undefined> {
  const path = String(selection);
  const anywhere = named ? undefined : anyHomeOf(path);
  const [found] = anywhere ? (await reader.list(anywhere, { rev, limit: 1, signal })).items : [];
  if (!found) return undefined;
  const limited = AbortSignal.any([signal, AbortSignal.timeout(SEARCH_MS)]);
  try {
    for await (const event of reader.history(path, { reverse: true, follow: false, signal: limited })) {
      const uid = isChange(event) && textAt(event.value ?? event.previous, 'metadata.uid');
      if (uid && uid === textAt(found.value, 'metadata.uid')) return found;
    }
  } catch {
    // If the search fails or is slow, the path is reported as absent, which is still true.
  }
  return undefined;
}

/** Says when a record was deleted or where it moved, and how to see its last value. Empty if that is unknown. */
async function explainAbsence(cli: Invocation, reader: Reader, subject: Subject, until?: number): Promise<string> {
  const signal = AbortSignal.any([cli.signal, AbortSignal.timeout(SEARCH_MS)]);
  try {
    for await (const event of reader.history(subject.selection, { until, reverse: true, signal })) {
      if (event.type === 'gap') continue;
      if (event.type !== 'delete') break;
      if (event.movedTo) return ` It moved to ${event.movedTo}.`;
      const author = event.cause === 'expiry' ? undefined : authorOf(event);
      const [by, cause] = [author ? ` by ${author}` : '', event.causedBy ? `, ${describeCascade(event.causedBy)}` : ''];
      const ended = `${event.cause === 'expiry' ? 'expired' : 'was deleted'} at ${formatInstant(event.time)}${by}${cause}`;
      if (event.previous === undefined) return ` It ${ended}.`;
      return ` It ${ended}. For its last value: ${cli.command} get ${subject.typed} --rev ${event.rev - 1}`;
    }
  } catch {
    // The explanation is optional, so a failed or slow search is not an error.
  }
  return '';
}
