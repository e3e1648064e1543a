import { isEventPath } from '../../kinds/index.ts';
import type { Point } from '../../query/index.ts';
import { usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { warnOfGaps } from '../records/changes.ts';
import { eventsPathOf, findEvents, FoundEvents, printEvents, printEventsAsCsv } from '../records/cluster-events.ts';
import { checkCoverage, explainNamespace } from '../records/coverage.ts';
import { checkFreshness } from '../records/freshness.ts';
import { subjectOf } from '../records/subject.ts';
import { printItems } from '../terminal/items.ts';
import { note } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';

const DEFAULT_LIMIT = 200;

interface EventsFlags {
  namespace?: string | undefined;
  since?: Point | undefined;
  until?: Point | undefined;
  limit?: number | undefined;
  warnings?: boolean;
}

export async function events(cli: Invocation, options: EventsFlags, object?: string): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'csv');
  const { namespace, since, until, limit = DEFAULT_LIMIT, warnings: onlyWarnings } = options;
  const reader = await cli.reader();
  const { kind, name } = object === undefined ? {} : await subjectOf(reader, object, { namespace }, true);
  if (object !== undefined && (!kind || isEventPath(kind.path))) {
    throw usageError(`${object} names no Kubernetes kind or object. Give KIND or KIND/NAME, as in pod/web-1 -n shop.`);
  }
  const search = { kind, name, namespace, since, until, limit, onlyWarnings, signal: cli.signal };
  const selection = eventsPathOf(search);
  await checkFreshness(cli, reader, selection, until);
  const isKnownEmpty = await checkCoverage(
    cli,
    reader,
    { selection, named: name !== undefined },
    { since: since ?? 0, until },
  );

  const found = new FoundEvents();
  using progress = new Progress('Reading history');
  await findEvents(
    reader,
    { ...search, onProgress: (rev) => progress.update(`Reading history: at revision ${rev}`) },
    found,
  );
  progress.stop();
  const { lines } = found.folder;
  if (format === 'table') printEvents(lines, namespace === undefined);
  else if (format === 'csv') printEventsAsCsv(lines);
  else await printItems(format, lines);
  warnOfGaps(found.gaps);
  if (!found.isComplete) note(`These are the newest ${limit}. For more, raise --limit, or give --until.`);
  if (lines.length === 0 && (await isKnownEmpty()) && format === 'table') {
    note(`No Events.${await explainNamespace(cli, reader, namespace, until)}`);
  }
}
