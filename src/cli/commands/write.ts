import { type Command, Option } from 'commander';
import { duration, examples, lazily, reasonOption, wholeNumber } from '../define.ts';
import { namespaceOption, PATH, withQuery } from './selecting.ts';

function revOption(): Option {
  return new Option('--rev <revision>', 'only if the record is at this revision')
    .argParser(wholeNumber())
    .conflicts('force');
}

export function definePut(program: Command): void {
  program
    .command('put')
    .summary('write one record')
    .description("Write one record, after checking the value against its collection's schema.")
    .argument('<path>', 'a full path')
    .argument('[json]', 'the value')
    .option('-f, --filename <file>', 'read the value from a JSON or YAML file, or with - from standard input')
    .option('--ttl <duration>', 'let it expire after this long: seconds, or such as 10m', duration)
    .addOption(revOption())
    .addOption(new Option('--create', 'only if the record is absent').conflicts('replace'))
    .option('--replace', 'only if the record exists')
    .option('--force', 'waive the check of --create or --replace')
    .addOption(reasonOption())
    .addHelpText(
      'after',
      examples({
        [`put test/greeting '{"text": "hello"}' --reason 'first try'`]: 'Write a value',
        'put test/lock true --create --ttl 60': 'Only if it is absent, and for a minute',
        'put test/settings -f settings.yaml --rev 1234': 'Only if nobody has changed it since revision 1234',
      }),
    )
    .action(lazily(async () => (await import('../actions/put.ts')).put));
}

export function defineDelete(program: Command): void {
  const command = program
    .command('delete')
    .summary('delete one record, or all under a path')
    .description('Delete one record, or with --recursive all under a path. History keeps their values.')
    .argument('<path>', 'a full path; with --recursive also its start, with * for any segment')
    .option('-r, --recursive', 'delete all under the path, or under that namespace, service or deployment');
  withQuery(command)
    .addOption(revOption())
    .option('--force', 'succeed if the record is absent')
    .addOption(reasonOption())
    .addHelpText(
      'after',
      examples({
        'delete test/greeting': 'Delete one record',
        'delete test --recursive --where done=true': 'Delete those that meet a condition',
      }),
    )
    .action(lazily(async () => (await import('../actions/delete.ts')).remove));
}

export function definePurge(program: Command): void {
  const command = program
    .command('purge')
    .summary("remove records' past values for good")
    .description(
      'Remove past values from all that the registry serves, those of deleted records too, and record that this was ' +
        'done. With a condition, only the values that meet it go. It cannot be undone. It lists the places that it ' +
        'cannot reach.',
    )
    .argument('[path]', PATH)
    .addOption(namespaceOption());
  withQuery(command)
    .option('--containing <text>', 'only values that hold this text anywhere; - reads it from standard input')
    .option('--dry-run', 'show what would be removed, and remove nothing')
    .addOption(reasonOption())
    .addHelpText(
      'after',
      examples({
        "purge test/settings --reason 'held a password'": "Forget one record's past",
        'purge -n shop --containing - --dry-run < leaked.txt': 'Find a leaked password in all that a namespace held',
      }),
    )
    .action(lazily(async () => (await import('../actions/purge.ts')).purge));
}
