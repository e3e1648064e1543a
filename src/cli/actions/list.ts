import { once } from '../../async/index.ts';
import { healthOf, isEventPath, type ObjectHealth, rootOf, tableOf } from '../../kinds/index.ts';
import type { Entry, ListOptions, ListResult, ListSummary, PrinterColumn } from '../../store/index.ts';
import type { Invocation } from '../invocation.ts';
import { checkCoverage, explainNamespace } from '../records/coverage.ts';
import { printEntries } from '../records/entries.ts';
import { checkFreshness } from '../records/freshness.ts';
import { type AsOf, resolveAsOf } from '../records/points.ts';
import type { Reader } from '../records/reader.ts';
import { type SelectionFlags, subjectOf } from '../records/subject.ts';
import { FORMATS } from '../terminal/formats.ts';
import { note, warn } from '../terminal/output.ts';
import { count, shellWord } from '../terminal/text.ts';
import { currentTime } from '../terminal/time.ts';

const MOST_INVALID_SHOWN = 20;

type ListFlags = AsOf & SelectionFlags & Pick<ListOptions, 'limit' | 'after' | 'aliases'>;

interface Listing {
  entries: AsyncIterable<Entry> | Entry[];
  summary: () => ListSummary & Pick<ListResult, 'next'>;
}

export async function list(cli: Invocation, options: ListFlags, path = ''): Promise<void> {
  const format = cli.format(...FORMATS);
  const { at, limit, after, aliases } = options;
  const reader = await cli.reader();
  const subject = await subjectOf(reader, path, options);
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
  const now = Math.min(at instanceof Date ? at.getTime() : Infinity, currentTime());
  const healthAt = healthReader((root) => reader.scan(root, { rev: summary().rev, signal: cli.signal }));
  const kinds = once(async () => new Map((await reader.kinds()).map((kind) => [kind.path, kind])));
  const printerAt = async (key: string): Promise<PrinterColumn[] | undefined> =>
    rootOf(key) === 'resource' ? (await kinds()).get(tableOf(key))?.columns : undefined;
  let events = 0;
  async function* shown(): AsyncGenerator<Entry> {
    for await (const entry of entries) {
      if (isEventPath(entry.key)) events++;
      else yield entry;
    }
  }
  const manifestOf = (entry: Entry): Promise<object> => manifests!.manifestAt(cli, reader, entry, summary().rev);
  const foldsEvents = (format === 'table' || format === 'manifest') && !subject.isEvents;
  const printed = await printEntries(format, foldsEvents ? shown() : entries, summary, {
    now,
    healthAt,
    printerAt,
    manifestOf,
  });

  const { invalid, next } = summary();
  for (const { key, error } of invalid.slice(0, MOST_INVALID_SHOWN)) warn(`${key} cannot be read: ${error}`);
  if (invalid.length > MOST_INVALID_SHOWN)
    warn(`${count(invalid.length, 'record')} cannot be read. -o json names them.`);
  if (next) note(`There are more. Continue with --after ${shellWord(next)}`);
  if (events > 0) note(`${count(events, 'Kubernetes Event')} left out. \`${cli.command} events\` shows them.`);
  if (printed + events > 0 || (await isKnownEmpty?.()) === false || format !== 'table') return;
  note(`No records match${typed && ` ${typed}`}.${await explainNamespace(cli, reader, options.namespace, at ?? rev)}`);
}

/** Looks up the health of records. It reads a collection once, at the first request, and keeps no values. */
function healthReader(
  scan: (root: string) => AsyncIterable<Entry>,
): (path: string) => Promise<ObjectHealth | undefined> {
  const roots = new Set<string>();
  const known = new Map<string, ObjectHealth>();
  return async (path) => {
    const root = rootOf(path);
    if (!roots.has(root)) {
      roots.add(root);
      for await (const { key, value } of scan(root)) known.set(key, healthOf(key, value));
    }
    return known.get(path);
  };
}

async function open(reader: Reader, ...[selection, options]: Parameters<Reader['list']>): Promise<Listing> {
  if (options.limit === undefined) {
    const scan = reader.scan(selection, options);
    return { entries: scan, summary: () => scan.summary! };
  }
  const { items, ...summary } = await reader.list(selection, options);
  return { entries: items, summary: () => summary };
}
