import type { Command } from 'commander';
import { durationWithUnit, examples, lazily, size } from '../define.ts';

export function defineRetention(program: Command): void {
  program
    .command('retention')
    .summary('show or set how much history is kept')
    .description(
      'Show how much history is kept, or set it for every process that uses the registry. Whichever limit is passed ' +
        'first applies. History beyond a lowered limit is dropped at once, for good. With an archive, --max-bytes only ' +
        'says how much of the history etcd holds too.',
    )
    .option('--max-age <duration>', 'keep changes this long, such as 30d', durationWithUnit)
    .option('--max-bytes <size>', 'keep this much in etcd, as compressed, such as 512MiB', size)
    .option('--archive-max-bytes <size>', 'keep this much in the archive, such as 50GiB', size)
    .addHelpText(
      'after',
      examples({
        retention: 'Show the limits',
        'retention --max-age 30d --max-bytes 512MiB': 'Keep more',
        'retention --archive-max-bytes 50GiB': 'Let the archive grow',
      }),
    )
    .action(lazily(async () => (await import('../actions/retention.ts')).retention));
}

export function defineStatus(program: Command): void {
  program
    .command('status')
    .summary('show how the registry, its mirror and etcd are doing')
    .description(
      "Show the journal's span and size, its keeper, the archive, etcd's members and quota use, each collection " +
        'and its mirror, and the lag of each consumer. What needs attention follows as warnings.',
    )
    .addHelpText(
      'after',
      examples({ status: 'For people', 'status -o json --require-fresh': 'For a check: exit 5 if a mirror is stale' }),
    )
    .action(lazily(async () => (await import('../actions/status.ts')).status));
}

export function defineForget(program: Command): void {
  program
    .command('forget')
    .summary('forget a consumer or a notifier that no longer runs')
    .description(
      'Delete the stored place of a consumer, projection or notifier that no longer runs, so that `status` and the ' +
        'alerts stop reporting its lag. No record changes.',
    )
    .argument('<name>', 'its name, as `status` shows it')
    .addHelpText('after', examples({ 'forget shop': 'After the notifier shop was retired' }))
    .action(lazily(async () => (await import('../actions/forget.ts')).forget));
}

export function defineCompact(program: Command): void {
  program
    .command('compact')
    .summary("give etcd's unused space back")
    .description(
      "Seal the journal, compact and defragment etcd, and clear its alarm if it was full. The registry's history " +
        "stays. etcd's own history ends here for every client, under every prefix.",
    )
    .option('--keep-history', 'fail if only dropping the oldest history would make room in a full etcd (the default)')
    .option('--no-keep-history', 'with no archive, drop the oldest history for good if nothing else makes room')
    .addHelpText(
      'after',
      examples({ compact: 'Free a full etcd, or run it from cron where nothing else compacts etcd' }),
    )
    .action(lazily(async () => (await import('../actions/compact.ts')).compact));
}
