import type { Command } from 'commander';
import { duration, examples, lazily, point, reasonOption } from '../define.ts';
import { withWiderPruning } from './apply.ts';
import { namespaceOption, PATH, POINTS, withQuery } from './selecting.ts';

export function defineDiff(program: Command): void {
  withQuery(program.command('diff'))
    .summary('compare two points in time')
    .description(
      'Show the records that were added, removed and changed between two points, field by field. With -o json each ' +
        'change has its JSON Patch.',
    )
    .argument('[path]', PATH)
    .addOption(namespaceOption())
    .requiredOption('--from <point>', 'the earlier point', point)
    .option('--to <point>', 'the later point (default: now)', point)
    .option('--by <name>', 'only records that this user, impersonator, actor or field manager changed')
    .option('--exit-code', 'exit 1 if anything differs')
    .addHelpText('after', POINTS)
    .addHelpText(
      'after',
      examples({
        'diff -n shop --from 1h': 'How a namespace differs from an hour ago',
        'diff deploy/web -n shop --from 14:00 --to 14:10 -o json': 'A JSON Patch for one Deployment',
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
