import { type Command, Option } from 'commander';
import { duration, examples, lazily, point, reasonOption, repeated, wholeNumber } from '../define.ts';
import { credentialOption, notCredentialOption } from './mirror.ts';

/** Adds the flags that let pruning delete what takes more with it. */
export function withWiderPruning(command: Command): Command {
  return command
    .option('--prune-namespaces', 'let pruning delete a Namespace, with all that is in it')
    .option('--prune-crds', 'let pruning delete a CRD, with every object of its kind')
    .option('--prune-volumes', 'let pruning delete a claim or a volume, and so its data');
}

function withReleaseOptions(command: Command): Command {
  command
    .option('--dry-run', 'show what would change and what would be pruned, and write nothing')
    .option('--wait', 'wait until every object is ready, and stop at the first that fails')
    .option('--timeout <duration>', 'for each wait (default: 5m)', duration)
    .option('--force-conflicts', 'take fields that other managers own')
    .option('--allow-breaking', 'apply a breaking change to a CRD');
  return withWiderPruning(command).addOption(reasonOption());
}

export function defineApply(program: Command): void {
  const command = program
    .command('apply')
    .summary('store a set of manifests and apply it to the cluster')
    .description('Store manifests as the next release of a named set, and apply them server-side.')
    .requiredOption('-f, --filename <path>', 'a YAML or JSON file, a folder, or - (repeatable)', repeated)
    .requiredOption('--set <name>', 'the set that these manifests are the whole of')
    .option('-n, --namespace <name>', "for objects that name none (default: the set's last, else the context's)")
    .option('-R, --recursive', 'also read the folders within a folder')
    .option('--prune', 'delete what the set applied earlier, still owns, and no longer holds')
    .option('--allow-empty', 'accept an input without objects')
    .addOption(credentialOption())
    .addOption(notCredentialOption());
  withReleaseOptions(command)
    .addHelpText(
      'after',
      examples({
        'apply -f deploy/ --set shop -n shop --prune --dry-run': 'See what would change',
        'apply -f deploy/ --set shop -n shop --prune --wait': 'Release it',
      }),
    )
    .action(lazily(async () => (await import('../actions/sets/apply.ts')).apply));
}

export function defineRollback(program: Command): void {
  const command = program
    .command('rollback')
    .summary('return a set to an earlier release')
    .description(
      "Apply an earlier release's manifests as a new release, and prune what the set has gained since. By default " +
        'that is the latest release whose manifests differ from the current ones. If that one failed, you must choose.',
    )
    .argument('<set>', "the set's name")
    .option('--to <point>', 'a release number, or a revision, duration or date at which the release was current', point)
    .addOption(new Option('--release <number>', 'a release number').argParser(wholeNumber(1)).conflicts('to'))
    .addOption(new Option('--list', 'only list the releases').conflicts(['to', 'release']))
    .option('--no-prune', 'delete nothing');
  withReleaseOptions(command)
    .addHelpText(
      'after',
      examples({
        'rollback shop': 'Undo the last change',
        'rollback shop --list': 'List the releases',
        'rollback shop --to 2h --dry-run': 'See what returning to two hours ago would change',
      }),
    )
    .action(lazily(async () => (await import('../actions/sets/rollback.ts')).rollback));
}

export function defineReconcile(program: Command): void {
  program
    .command('reconcile')
    .summary('report drift from the stored sets, or undo it')
    .description("Compare the cluster with each set's current release. Exit 1 if drift remains.")
    .argument('[sets...]', 'the sets to compare (default: all)')
    .option('--fix', 'recreate what is missing, and take drifted fields back')
    .option('-w, --watch', 'go on until interrupted, and print what changes')
    .addOption(
      new Option('--interval <duration>', 'between rounds (default: 30s)').argParser(duration).implies({ watch: true }),
    )
    .addOption(reasonOption())
    .addHelpText(
      'after',
      examples({ reconcile: 'Report drift', 'reconcile shop --fix --watch': 'Keep one set as stored' }),
    )
    .action(lazily(async () => (await import('../actions/sets/reconcile.ts')).reconcile));
}
