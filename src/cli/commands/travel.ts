import type { Command } from 'commander';
import { examples, lazily, point, reasonOption } from '../define.ts';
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
  program
    .command('restore')
    .summary('put records back as they were')
    .description(
      'Put records back as they were at an earlier point, as new changes. Records made since then are deleted. For a ' +
        'mirrored record it refuses, and prints the command that restores it in the cluster.',
    )
    .argument('[path]', PATH)
    .addOption(namespaceOption())
    .requiredOption('--to <point>', 'the point to return to', point)
    .option('--dry-run', 'show the changes, and make none')
    .addOption(reasonOption())
    .addHelpText('after', POINTS)
    .addHelpText(
      'after',
      examples({
        'restore test --to 10m --dry-run': 'See what undoing ten minutes would change',
        "restore test/greeting --to 1234 --reason 'bad edit'": 'Bring one record back',
      }),
    )
    .action(lazily(async () => (await import('../actions/restore.ts')).restore));
}
