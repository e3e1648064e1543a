import { type Command, Option } from 'commander';
import { examples, lazily, point, wholeNumber } from '../define.ts';
import { namespaceOption, PATH, POINTS, withQuery } from './selecting.ts';

function withAsOf(command: Command): Command {
  return command
    .addOption(new Option('--rev <revision>', 'as of this revision').argParser(wholeNumber()).conflicts('at'))
    .option('--at <point>', 'as of this point in time', point)
    .addHelpText('after', POINTS);
}

function aliasesOption(): Option {
  return new Option('--aliases', "include each pod's and workload's copies under its other Services");
}

export function defineGet(program: Command): void {
  withAsOf(program.command('get'))
    .summary('print one record, now or as it was')
    .description('Print one record, now or as it was. Exits 3 if it is absent, and says so if it was deleted.')
    .argument('<path>', 'a full path, or KIND/NAME with -n')
    .argument('[name]', 'the name, if KIND stands alone')
    .addOption(namespaceOption())
    .addHelpText(
      'after',
      examples({
        'get service/shop/web -o json': 'A record with its revision, time and actor',
        'get deploy/web -n shop --at 10m': 'A Deployment as it was ten minutes ago',
        'get deploy/web -n shop --at 14:05 -o manifest | kubectl apply -f -': 'Put it back as it was',
      }),
    )
    .action(lazily(async () => (await import('../actions/get.ts')).get));
}

export function defineList(program: Command): void {
  withAsOf(withQuery(program.command('list').alias('ls').addOption(namespaceOption())))
    .summary('list records, now or as they were')
    .description('List the records under a path, in path order and all at one revision.')
    .argument('[path]', PATH)
    .option('--limit <count>', 'at most this many', wholeNumber(1))
    .option('--after <next>', 'continue a list that --limit cut short, at the same revision')
    .option('--no-headers', 'leave out the headings of a table or of CSV')
    .addOption(aliasesOption())
    .addHelpText(
      'after',
      examples({
        'list pod/shop/web': 'The pods that the Service web selects',
        "list pod -l app=web --where 'status.phase!=Running' -o name": 'Paths, by label and by field',
        "list pods --where 'spec.containers.image=~nginx:*' -o csv": 'For a spreadsheet, by a pattern',
        'list pods -n shop -o custom-columns=NAME:.metadata.name,NODE:.spec.nodeName': 'Columns of your choice',
        'list -n shop --at 14:05': 'All that a namespace held at five past two',
      }),
    )
    .action(lazily(async () => (await import('../actions/list.ts')).list));
}

export function defineWatch(program: Command): void {
  withQuery(program.command('watch').addOption(namespaceOption()))
    .summary('print changes as they happen')
    .description('Print changes as they happen, in order and with none missed, until Ctrl-C.')
    .argument('[path]', PATH)
    .option('--initial', 'begin with the current state; with --after, only if that cursor cannot be continued')
    .addOption(
      new Option('--rev <revision>', 'begin with every change after this revision')
        .argParser(wholeNumber())
        .conflicts(['initial', 'after']),
    )
    .option('--after <cursor>', 'continue from the cursor of an event or a list')
    .addOption(aliasesOption())
    .addOption(new Option('--by <name>', 'refused, with advice on what to use instead').hideHelp())
    .addHelpText(
      'after',
      examples({
        'watch pod/shop --initial': 'The pods of a namespace, then their changes',
        'watch -n shop -o jsonl --after "$CURSOR"': 'Resume a script where it stopped',
      }),
    )
    .action(lazily(async () => (await import('../actions/watch.ts')).watch));
}

export function defineHistory(program: Command): void {
  withQuery(program.command('history').addOption(namespaceOption()))
    .summary('show what changed, when, and who changed it')
    .description('Show past changes, oldest first, with the changed fields and who changed them.')
    .argument('[path]', PATH)
    .option('--since <point>', 'from this time on, or after this revision', point)
    .option('--until <point>', 'up to this time or revision', point)
    .option('--after <cursor>', 'continue from the cursor of an event or a list')
    .addOption(
      new Option('--cursor-file <file>', 'continue from the cursor in this file, and save the new one there').conflicts(
        ['after', 'until', 'reverse'],
      ),
    )
    .option('--by <name>', 'only changes by this user, impersonator, actor or field manager')
    .option('--reverse', 'newest first')
    .option('--limit <count>', 'at most this many', wholeNumber(1))
    .option('--all', 'keep status-only updates and Kubernetes Events in the table; other formats always have them')
    .option('--no-follow', 'stay at one path, even if its record moved')
    .addHelpText('after', POINTS)
    .addHelpText(
      'after',
      examples({
        'history -n shop --since 20m': 'All that changed in a namespace lately',
        'history pod/web-7d9f-x2 -n shop --all': "One pod's life, even if it is gone",
        'history deployment -o jsonl --cursor-file audit.cursor': 'From cron: what changed since the last run',
      }),
    )
    .action(lazily(async () => (await import('../actions/history.ts')).history));
}

export function defineEvents(program: Command): void {
  program
    .command('events')
    .summary('show Kubernetes Events, even those that the cluster has dropped')
    .description('Show the Events of a namespace, a kind or one object. A repeated Event is one line with a count.')
    .argument('[object]', 'KIND or KIND/NAME, as for kubectl')
    .addOption(namespaceOption())
    .option('--since <point>', 'from this time on, or after this revision', point)
    .option('--until <point>', 'up to this time or revision', point)
    .option('--warnings', 'only warnings')
    .option('--limit <count>', 'at most this many lines, the newest (default: 200)', wholeNumber(1))
    .addHelpText('after', POINTS)
    .addHelpText(
      'after',
      examples({
        'events -n shop --warnings --since 3h': 'What the cluster complained of in a namespace',
        'events pod/web-7d9f-x2 -n shop': 'All that was said about one pod, even if it is gone',
      }),
    )
    .action(lazily(async () => (await import('../actions/events.ts')).events));
}

export function defineKinds(program: Command): void {
  program
    .command('kinds')
    .summary("list the cluster's kinds, and say which are recorded")
    .description('List every kind that the mirror has met, with its short names. If one is not recorded, say why.')
    .addHelpText('after', examples({ kinds: 'Find out what the history can tell' }))
    .action(lazily(async () => (await import('../actions/kinds.ts')).kinds));
}
