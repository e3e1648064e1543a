import { type Command, InvalidArgumentError } from 'commander';
import { duration, examples, lazily } from '../define.ts';

/** Parses `500000`, `256MiB` or `1.5GB` into bytes. As in Kubernetes, only units with an i count in 1024s. */
function size(text: string): number {
  const [, amount, unit = '', binary] = /^(\d+(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?$/i.exec(text) ?? [];
  if (amount === undefined) throw new InvalidArgumentError('Give a size, such as 256MiB or 1GB.');
  return Math.round(Number(amount) * (binary ? 1024 : 1000) ** ['', 'k', 'm', 'g', 't'].indexOf(unit.toLowerCase()));
}

export function defineRetention(program: Command): void {
  program
    .command('retention')
    .summary('show or set how much history is kept')
    .description(
      'Show how much history is kept, or set it for every process that uses the registry. Whichever limit is passed ' +
        'first applies. History beyond a lowered limit is dropped at once, for good.',
    )
    .option('--max-age <duration>', 'keep changes this long, such as 30d', duration)
    .option('--max-bytes <size>', 'keep this much, as compressed, such as 512MiB', size)
    .addHelpText(
      'after',
      examples({ retention: 'Show the limits', 'retention --max-age 30d --max-bytes 512MiB': 'Keep more' }),
    )
    .action(lazily(async () => (await import('../actions/retention.ts')).retention));
}

export function defineStatus(program: Command): void {
  program
    .command('status')
    .summary('show how the registry, its mirror and etcd are doing')
    .description(
      "Show the journal's span and size, its keeper, etcd's members and quota use, each collection and its mirror, " +
        'and the lag of each consumer. What needs attention follows as warnings.',
    )
    .addHelpText(
      'after',
      examples({ status: 'For people', 'status -o json --require-fresh': 'For a check: exit 5 if a mirror is stale' }),
    )
    .action(lazily(async () => (await import('../actions/status.ts')).status));
}

export function defineCompact(program: Command): void {
  program
    .command('compact')
    .summary("give etcd's unused space back")
    .description(
      "Seal the journal, compact and defragment etcd, and clear its alarm if it was full. The registry's history " +
        "stays, unless it is what filled etcd. etcd's own history ends here for every client, under every prefix.",
    )
    .option('--keep-history', 'fail if only dropping the oldest history would make room in a full etcd')
    .addHelpText('after', examples({ compact: 'From cron, where etcd does not compact itself' }))
    .action(lazily(async () => (await import('../actions/compact.ts')).compact));
}
