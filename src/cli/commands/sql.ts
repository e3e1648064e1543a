import { type Command, Option } from 'commander';
import { duration, examples, lazily, point, size, wholeNumber } from '../define.ts';
import { fleetOptions } from './fleet.ts';
import { POINTS } from './selecting.ts';

export function defineSql(program: Command): void {
  fleetOptions(program.command('sql'))
    .summary('ask about the present and the past in SQL, across clusters')
    .description(
      "Run one SELECT, in DuckDB's dialect, over the tables records, changes, containers, events and gaps. Dates in " +
        'the query are in your time zone.',
    )
    .argument('[query]', 'the query, or - for standard input, which is also read if it is not a terminal')
    .option('-f, --file <file>', 'read the query from a file')
    .addOption(new Option('--describe [table]', 'list the tables and their columns').conflicts('file'))
    .option('--at <point>', 'ask as of this moment (default: now)', point)
    .option('--since <point>', 'begin changes, events and gaps here', point)
    .option('--until <point>', 'end changes, events and gaps here', point)
    .option('--secrets', 'decrypt secret values and credentials, which are otherwise null or placeholders')
    .option('--timeout <duration>', 'give up after this long (default: 10m)', duration)
    .option('--max-rows <count>', 'refuse a longer result (default: 100000)', wholeNumber(1))
    .option('--max-memory <size>', "the limit on DuckDB's memory (default: 640MiB)", size)
    .addHelpText('after', POINTS)
    .addHelpText(
      'after',
      examples({
        'sql --describe': 'See the tables',
        'sql "SELECT image, count(*) FROM containers WHERE kind = \'Pod\' GROUP BY ALL"':
          'Count the containers of each image',
        'sql -f report.sql --since 30d --fleet fleet.yaml -o csv': 'Make a report of several clusters',
      }),
    )
    .action(lazily(async () => (await import('../actions/sql.ts')).sql));
}
