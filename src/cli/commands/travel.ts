import { type Command, Option } from 'commander';
import { duration, examples, lazily, point, reasonOption } from '../define.ts';
import { withWiderPruning } from './apply.ts';
import { fleetOptions } from './fleet.ts';
import { namespaceOption, PATH, POINTS, withQuery } from './selecting.ts';

export function defineDiff(program: Command): void {
  const command = withQuery(program.command('diff'))
    .summary('compare two points in time, namespaces or clusters')
    .description(
      'Show the records that were added, removed and changed between two points, field by field. With -o json each ' +
        'change has its JSON Patch. With --with, compare two namespaces or clusters instead, leaving out what always differs.',
    )
    .argument('[path]', PATH)
    .addOption(namespaceOption())
    .option('--from <point>', 'the earlier point', point)
    .option('--to <point>', 'the later point (default: now)', point)
    .option('--by <name>', 'only records that this user, impersonator, actor or field manager changed')
    .addOption(
      new Option('--with <place>', 'compare with this NAMESPACE, CLUSTER:NAMESPACE or CLUSTER:').conflicts('by'),
    )
    .option('--exit-code', 'exit 1 if anything differs');
  fleetOptions(command)
    .addHelpText('after', POINTS)
    .addHelpText(
      'after',
      examples({
        'diff -n shop --from 1h': 'How a namespace differs from an hour ago',
        'diff deploy/web -n shop --from 14:00 --to 14:10 -o json': 'A JSON Patch for one Deployment',
        'diff -n staging --with prod': 'How two namespaces differ',
        'diff -n eu:shop --with us:shop --fleet fleet.yaml': 'How a namespace differs between two clusters',
      }),
    )
    .action(lazily(async () => (await import('../actions/diff.ts')).diff));
}

export function defineRestore(program: Command): void {
  const command = program
    .command('restore')
    .summary('put records, or objects of the cluster, back as they were')
    .description(
      'Put records back as they were at an earlier point, as new changes. Records made since then are deleted. ' +
        'Mirrored records follow the cluster, so they take --apply, which shows a plan and puts their objects back in ' +
        'the cluster. With -o manifest it prints those objects instead.',
    )
    .argument('[path]', PATH)
    .addOption(namespaceOption())
    .requiredOption('--to <point>', 'the point to return to', point)
    .option('--dry-run', 'show the changes, and make none')
    .addOption(reasonOption())
    .option('--apply', 'put mirrored objects back in the cluster')
    .option('--wait', 'wait until every object is ready, and stop at the first that fails')
    .option('--timeout <duration>', 'for each wait (default: 5m)', duration)
    .option('--force', 'accept a point inside a gap, and a breaking change to a CRD')
    .option('--prune', 'delete the objects that were made since');
  withWiderPruning(command)
    .addHelpText('after', POINTS)
    .addHelpText(
      'after',
      examples({
        'restore deploy/web -n shop --to 10m --apply --dry-run': 'See what undoing ten minutes would change',
        "restore -n shop --to 14:00 --apply --wait --reason 'deleted by mistake'": 'Bring a namespace back',
        "restore test/greeting --to 1234 --reason 'bad edit'": 'Bring one record of your own back',
      }),
    )
    .action(lazily(async () => (await import('../actions/restore.ts')).restore));
}
