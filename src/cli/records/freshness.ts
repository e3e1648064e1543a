import { AnnalsError } from '../../errors/index.ts';
import type { Selection } from '../../keys/index.ts';
import type { Point } from '../../query/index.ts';
import type { Staleness } from '../../store/index.ts';
import { listNames } from '../../text/index.ts';
import type { Invocation } from '../invocation.ts';
import { warn } from '../terminal/output.ts';
import { formatAge, formatInstant } from '../terminal/time.ts';
import type { Reader } from './reader.ts';

/** Warns that what is shown may be out of date, or under `--require-fresh` fails. */
export function reportStale(cli: Invocation, message: string): void {
  if (cli.globals.requireFresh) throw new AnnalsError('UNAVAILABLE', message);
  warn(message);
}

/**
 * Reports the stale collections of a selection. If `point` is a time, it reports those that were stale then. `place` names
 * the registry, for a command that reads several.
 */
export async function checkFreshness(
  cli: Invocation,
  reader: Reader,
  selection: Selection,
  point?: Point,
  place?: string,
): Promise<void> {
  const at = point instanceof Date ? point : undefined;
  const stale = await reader.staleness(selection, { at, signal: cli.signal });
  if (stale.length > 0) reportStale(cli, within(place, describeStaleness(stale, at)));
}

/** Lines that each begin with the name of the place that they are about, if one is given. */
export function within(place: string | undefined, lines: string): string {
  return place === undefined ? lines : lines.replace(/^/gm, () => `${place}: `);
}

/** Gives a sentence for each reason. A past time gets just one sentence, since every kind's gap has its own reason. */
function describeStaleness(stale: readonly Staleness[], at: Date | undefined): string {
  const sentence = (concerned: readonly Staleness[]): string => {
    const { since, reason } = concerned.reduce((first, item) => (item.since < first.since ? item : first));
    const names = listNames(concerned.map(({ collection }) => collection));
    return at
      ? `The data of ${names} was stale at ${formatInstant(at)}, since ${formatInstant(since)}: ${reason}.`
      : `The data of ${names} is stale since ${formatInstant(since)} (${formatAge(since)} ago): ${reason}.`;
  };
  if (at) return sentence(stale);
  const reasons = new Set(stale.map(({ reason }) => reason));
  return [...reasons].map((reason) => sentence(stale.filter((item) => item.reason === reason))).join('\n');
}
