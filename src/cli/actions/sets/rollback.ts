import type { Point } from '../../../query/index.ts';
import { listReleases } from '../../../sync/apply/history.ts';
import { noSuchSet } from '../../../sync/apply/releases.ts';
import { rollback as rollbackSet, type RollbackOptions } from '../../../sync/apply/rollback.ts';
import type { Invocation } from '../../invocation.ts';
import { printCsv } from '../../terminal/csv.ts';
import { printItems } from '../../terminal/items.ts';
import { printTable } from '../../terminal/table.ts';
import { formatTime, formatZone } from '../../terminal/time.ts';
import { type ReleaseFlags, runRelease } from './release.ts';

interface Options extends ReleaseFlags {
  to?: Point;
  release?: number;
  list?: boolean;
  prune: boolean;
}

async function list(cli: Invocation, set: string): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'csv');
  const registry = await cli.connect({ readOnly: true });
  const items = [];
  for await (const release of listReleases(registry, set, { signal: cli.signal })) items.push(release);
  if (items.length === 0) throw noSuchSet(set);
  if (format === 'csv') {
    return printCsv(
      ['RELEASE', 'TIME', 'STATUS', 'ROLLBACK TO', 'OBJECTS', 'ACTOR', 'USER', 'REASON'],
      items.map(({ release, time, status, rollbackTo, objects, actor, user, reason }) => [
        release,
        time,
        status,
        rollbackTo,
        objects.length,
        actor,
        user,
        reason,
      ]),
    );
  }
  if (format !== 'table') return printItems(format, items);
  printTable(
    ['RELEASE', `TIME (${formatZone()})`, 'STATUS', 'OBJECTS', 'ACTOR', 'USER', 'REASON'],
    items.map(({ release, time, status, rollbackTo, objects, actor, user, reason }) => {
      const state = rollbackTo ? `${status} (rollback to ${rollbackTo})` : status;
      return [release, time && formatTime(time), state, objects.length, actor, user, reason];
    }),
  );
}

function targetOf({ release, to }: Options): RollbackOptions['to'] {
  if (release !== undefined) return { release };
  return to instanceof Date ? { at: to } : to;
}

export async function rollback(cli: Invocation, options: Options, set: string): Promise<number | void> {
  if (options.list) return list(cli, set);
  return runRelease(cli, options, (registry, clients, shared) =>
    rollbackSet(registry, clients, { ...shared, set, to: targetOf(options), prune: options.prune }),
  );
}
