import { AnnalsError } from '../../errors/index.ts';
import type { Selection } from '../../keys/index.ts';
import type { Registry, Staleness } from '../../store/index.ts';
import type { Point } from '../../store/query/time.ts';
import type { Invocation } from '../invocation.ts';
import { warn } from '../terminal/output.ts';
import { formatAge, formatInstant } from '../terminal/time.ts';

/** Warns that what is shown may be out of date, or under `--require-fresh` fails. */
export function reportStale(cli: Invocation, message: string): void {
  if (cli.globals.requireFresh) throw new AnnalsError('UNAVAILABLE', message);
  warn(message);
}

/** Reports the stale collections of a selection. A point in time from before one turned stale is not concerned. */
export async function checkFreshness(
  cli: Invocation,
  registry: Registry,
  selection: Selection,
  point?: Point,
): Promise<void> {
  const all = await registry.staleness(selection, { signal: cli.signal });
  const stale = all.filter(({ since }) => !(point instanceof Date) || new Date(since) <= point);
  if (stale.length > 0) reportStale(cli, describeStaleness(stale));
}

/** One sentence for each reason. */
function describeStaleness(stale: readonly Staleness[]): string {
  const reasons = new Set(stale.map(({ reason }) => reason));
  const sentences = [...reasons].map((reason) => {
    const concerned = stale.filter((item) => item.reason === reason);
    const [since = ''] = concerned.map((item) => item.since).sort();
    const names = concerned.map(({ collection }) => collection).join(', ');
    return `The data of ${names} is stale since ${formatInstant(since)} (${formatAge(since)} ago): ${reason}.`;
  });
  return sentences.join('\n');
}
