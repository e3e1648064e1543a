import type { Command } from 'commander';
import { examples, lazily, size, wholeNumber } from '../define.ts';

const LOCATION = 'a directory, or s3://BUCKET/PATH with the usual AWS_* settings';

export function defineArchive(program: Command): void {
  const archive = program
    .command('archive')
    .summary('keep long history in a directory or an S3 bucket')
    .description(
      'Keep history in Parquet files, in a directory or an S3 bucket, where it outlives etcd. Every command that reads ' +
        'history reaches into the archive by itself. `status` shows how the archive is doing.',
    )
    .addHelpText(
      'after',
      examples({
        'archive set s3://history/production': 'Give the registry an archive',
        'archive recover s3://history/production': 'Rebuild the registry after etcd was lost',
      }),
    );
  archive
    .command('set')
    .summary('give the registry an archive, and ship its history')
    .description(
      'Give the registry an archive, and ship the history that it has. Processes of release 0.1.0 can then no longer ' +
        'use the registry, so upgrade all of them first. A directory must be the same one, at the same path, on every ' +
        'machine that reads history. To move an archive, copy its files and set the new location.',
    )
    .argument('<location>', LOCATION)
    .addHelpText(
      'after',
      examples({
        'archive set /var/lib/annals/archive': 'In a directory',
        'archive set s3://history/production': 'In a bucket',
      }),
    )
    .action(lazily(async () => (await import('../actions/archive/ship.ts')).set));
  archive
    .command('init')
    .summary('give a new registry an archive, and leave any other as it is')
    .description(
      'Give the registry an archive if it has no history yet, and otherwise change nothing. That makes it safe to run ' +
        'at every start. It waits for as long as etcd or the location cannot be used, and says why.',
    )
    .argument('<location>', LOCATION)
    .option('--archive-max-bytes <size>', "a new archive's limit, as for `retention`", size)
    .addHelpText('after', examples({ 'archive init /archive/history': "In a pod's init container" }))
    .action(lazily(async () => (await import('../actions/archive/init.ts')).init));
  archive
    .command('wait')
    .summary('wait until `archive init` has run')
    .description(
      'Wait until the registry has an archive or any history. Run it before a writer that starts together with ' +
        '`archive init`, since that command takes a registry with one change for an old one.',
    )
    .addHelpText('after', examples({ 'archive wait': "In the mirror's init container" }))
    .action(lazily(async () => (await import('../actions/archive/init.ts')).wait));
  archive
    .command('flush')
    .summary('ship all history up to now')
    .description(
      'Ship all history up to now, merge small files, and apply retention. A long-running process that writes, such ' +
        'as the mirror, does this by itself.',
    )
    .addHelpText('after', examples({ 'archive flush': 'Before etcd is taken down, or from cron' }))
    .action(lazily(async () => (await import('../actions/archive/ship.ts')).flush));
  archive
    .command('recover')
    .summary('rebuild an empty prefix from an archive')
    .description(
      "Rebuild a registry's records, collections, history and cursors in an empty prefix, as they were at the " +
        "archive's end. The registry then goes on using that archive. After an interruption, run it again.",
    )
    .argument('<location>', LOCATION)
    .option('--timeline <name>', 'a folder under timelines/ in the archive (default: the one last written to)')
    .option(
      '--rev <revision>',
      "recover an earlier state, and go on in a new timeline (default: the archive's end)",
      wholeNumber(1),
    )
    .addHelpText('after', examples({ 'archive recover s3://history/production': 'After etcd was lost' }))
    .action(lazily(async () => (await import('../actions/archive/recover.ts')).recover));
  archive
    .command('abandon')
    .summary('give the archive up, with the history that only it holds')
    .description(
      'Make the registry forget its archive, even if the archive cannot be reached. The history that only the archive ' +
        "holds can then no longer be read from this registry. It cannot be undone. The archive's files stay as they are.",
    )
    .option('--dry-run', 'show what would be lost, and change nothing')
    .addHelpText(
      'after',
      examples({
        'archive abandon --dry-run': 'See which history only the archive holds',
        'archive abandon': 'Let etcd drop history again, when the archive is lost for good',
      }),
    )
    .action(lazily(async () => (await import('../actions/archive/abandon.ts')).abandon));
}
