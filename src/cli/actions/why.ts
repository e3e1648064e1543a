import type { Why } from '../../insight/index.ts';
import { key } from '../../keys/index.ts';
import { describeBlindSpot, markdownOf } from '../../kinds/index.ts';
import type { Point } from '../../query/index.ts';
import { usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { reportStale } from '../records/freshness.ts';
import { subjectOf } from '../records/subject.ts';
import { printWhy } from '../records/why.ts';
import { printData } from '../terminal/formats.ts';
import { write } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';
import { formatInstant } from '../terminal/time.ts';

interface WhyFlags {
  namespace?: string;
  at?: Point;
  since?: Point;
}

export async function why(cli: Invocation, options: WhyFlags, object?: string, name?: string): Promise<void> {
  const format = cli.format('table', 'json', 'yaml', 'markdown');
  const { namespace, at, since } = options;
  if (object === undefined && namespace === undefined)
    throw usageError('Name what to explain: KIND/NAME -n NAMESPACE, or only -n NAMESPACE.');
  const reader = await cli.reader();
  const typed = name === undefined ? object : `${object}/${name}`;
  const subject = typed === undefined ? undefined : await subjectOf(reader, typed, { namespace }, true);
  if (subject?.kind && !subject.named)
    throw usageError(`Name one object, as in ${typed}/NAME, or give only -n NAMESPACE.`);
  if (subject?.kind?.namespaced && namespace === undefined)
    throw usageError(`Say where ${typed} is, with -n NAMESPACE.`);
  const path = String(subject?.selection ?? key.namespace(namespace!));

  const { signal } = cli;
  using progress = new Progress('Reading history');
  const answer = await reader.why(path, {
    at,
    since,
    signal,
    command: cli.command,
  });
  const lanes =
    format === 'markdown'
      ? await reader.timeline(path, { at: answer.rev, since: new Date(answer.from), signal })
      : undefined;
  progress.stop();
  if (cli.globals.requireFresh) requireFresh(cli, answer);
  if (format === 'table') printWhy(answer);
  else if (format === 'markdown') write(markdownOf(answer, lanes));
  else await printData(format, answer);
}

function requireFresh(cli: Invocation, { gaps }: Why): void {
  const lasting = gaps.filter(({ type, to }) => to === undefined && (type === 'outage' || type === 'unrecorded'));
  if (lasting.length > 0) reportStale(cli, lasting.map((gap) => describeBlindSpot(gap, formatInstant)).join('\n'));
}
