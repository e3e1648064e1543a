import { isEventPath } from '../../kinds/index.ts';
import type { Entry, ListOptions, ListResult, ListSummary } from '../../store/index.ts';
import { usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { checkCoverage, explainNamespace } from '../records/coverage.ts';
import { entryPrinter } from '../records/entries.ts';
import { checkFreshness } from '../records/freshness.ts';
import { checkConditions } from '../records/hints.ts';
import { isRowFormat, rowPrinter } from '../records/listing.ts';
import { type AsOf, resolveAsOf } from '../records/points.ts';
import type { Reader } from '../records/reader.ts';
import { type SelectionFlags, subjectOf } from '../records/subject.ts';
import { FORMATS } from '../terminal/formats.ts';
import { drained, note, warn } from '../terminal/output.ts';
import { count, shellWord } from '../terminal/text.ts';

const MOST_INVALID_SHOWN = 20;

type ListFlags = AsOf & SelectionFlags & Pick<ListOptions, 'limit' | 'after' | 'aliases'> & { headers: boolean };

interface Listing {
  entries: AsyncIterable<Entry> | Entry[];
  summary: () => ListSummary & Pick<ListResult, 'next'>;
}

export async function list(cli: Invocation, options: ListFlags, path = ''): Promise<void> {
  const format = cli.format(...FORMATS, 'wide', 'custom-columns', 'csv');
  const { at, limit, after, aliases, headers } = options;
  if (!headers && !isRowFormat(format)) throw usageError(`-o ${format} has no headings for --no-headers to leave out.`);
  const explainEmptiness = checkConditions(options.where);
  const reader = await cli.reader();
  // These formats put a node's two records together, so its status needs no row of its own.
  const showsWholeNodes = format === 'wide' || format === 'custom-columns';
  const subject = await subjectOf(reader, showsWholeNodes && path === 'node' ? 'nodes' : path, options);
  const { selection, query, typed } = subject;
  const rev = await resolveAsOf(cli, reader, options);
  await checkFreshness(cli, reader, selection, at);
  const isKnownEmpty = after === undefined ? await checkCoverage(cli, reader, subject, { at: at ?? rev }) : undefined;

  const manifests = format === 'manifest' ? await import('../records/past-manifests.ts') : undefined;
  const isOfAllKinds = ['', 'resource'].includes(path) && limit === undefined && after === undefined;
  if (manifests && isOfAllKinds) return manifests.printPastManifests(cli, reader, subject, rev);

  const { entries, summary } = await open(reader, selection, {
    ...query,
    rev,
    limit,
    after,
    aliases,
    signal: cli.signal,
  });
  const printer = isRowFormat(format)
    ? await rowPrinter(cli, reader, format, { selection, rev: () => summary().rev, at, headers })
    : entryPrinter(format, (entry) => manifests!.manifestAt(cli, reader, entry, summary().rev));
  const isForPeople = isRowFormat(format) && format !== 'csv';
  const foldsEvents = (isForPeople || format === 'manifest') && !subject.isEvents;
  let [printed, events] = [0, 0];
  for await (const entry of entries) {
    if (foldsEvents && isEventPath(entry.key)) events++;
    else {
      await printer.add(entry);
      await drained();
      printed++;
    }
  }
  await printer.end?.(summary());

  const { invalid, next } = summary();
  for (const { key, error } of invalid.slice(0, MOST_INVALID_SHOWN)) warn(`${key} cannot be read: ${error}`);
  if (invalid.length > MOST_INVALID_SHOWN)
    warn(`${count(invalid.length, 'record')} cannot be read. -o json names them.`);
  if (next) note(`There are more. Continue with --after ${shellWord(next)}`);
  if (events > 0) note(`${count(events, 'Kubernetes Event')} left out. \`${cli.command} events\` shows them.`);
  if (printed + events === 0) explainEmptiness();
  if (printed + events > 0 || (await isKnownEmpty?.()) === false || !isForPeople) return;
  const conditions = options.selector !== undefined || options.where?.length ? `${typed && ' and'} the conditions` : '';
  note(
    `No records match${typed && ` ${typed}`}${conditions}.${await explainNamespace(cli, reader, options.namespace, at ?? rev)}`,
  );
}

async function open(reader: Reader, ...[selection, options]: Parameters<Reader['list']>): Promise<Listing> {
  if (options.limit === undefined) {
    const scan = reader.scan(selection, options);
    return { entries: scan, summary: () => scan.summary! };
  }
  const { items, ...summary } = await reader.list(selection, options);
  return { entries: items, summary: () => summary };
}
