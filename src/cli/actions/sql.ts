import { AnnalsError } from '../../errors/index.ts';
import type { SqlColumn, SqlResult } from '../../events/index.ts';
import { SQL_FUNCTIONS, SQL_TABLES, sqlNotices } from '../../kinds/index.ts';
import type { Point } from '../../query/index.ts';
import type { Registry } from '../../store/index.ts';
import { readText } from '../../sync/manifests/text.ts';
import { printJson } from '../../text/index.ts';
import { usageError } from '../exit.ts';
import { connectMember, type FleetFlags, readFleet } from '../fleet.ts';
import type { Invocation } from '../invocation.ts';
import { printCsv } from '../terminal/csv.ts';
import { printItems } from '../terminal/items.ts';
import { note, print, warn } from '../terminal/output.ts';
import { paint } from '../terminal/paint.ts';
import { Progress } from '../terminal/progress.ts';
import { type Cell, printTable } from '../terminal/table.ts';
import { formatInstant, formatTime } from '../terminal/time.ts';

const MOST_QUERY_BYTES = 2 ** 20;

interface SqlFlags extends FleetFlags {
  file?: string;
  describe?: string | true;
  at?: Point;
  since?: Point;
  until?: Point;
  secrets?: boolean;
  timeout?: number;
  maxRows?: number;
  maxMemory?: number;
}

type Format = 'table' | 'json' | 'jsonl' | 'yaml' | 'csv';

export async function sql(cli: Invocation, options: SqlFlags, given?: string): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'csv');
  if (options.describe !== undefined) {
    if (given !== undefined) throw usageError('Give either a query or --describe.');
    return describe(format, options.describe);
  }
  const text = await queryOf(cli, options, given);
  const { columns, rows, sources } = await (cli.server === undefined ? inEtcd : throughGateway)(cli, text, options);
  const notices = sqlNotices(sources, formatInstant);
  const stale = notices.filter(({ isStale }) => isStale).map((notice) => notice.text);
  if (cli.globals.requireFresh && stale.length > 0) throw new AnnalsError('UNAVAILABLE', stale.join('\n'));

  const names = columns.map(({ name }) => name);
  if (format === 'csv')
    printCsv(
      names,
      rows.map((row) => names.map((name) => row[name])),
    );
  else if (format !== 'table') await printItems(format, rows, rows);
  else if (rows.length === 0) note('No rows.');
  else
    printTable(
      names,
      rows.map((row) => columns.map((column) => cellOf(row[column.name], column))),
    );
  // These come last, where a long result does not push them out of sight.
  for (const notice of notices) (notice.isStale ? warn : note)(notice.text);
}

async function queryOf({ signal }: Invocation, { file }: SqlFlags, given: string | undefined): Promise<string> {
  if (file !== undefined && given !== undefined) throw usageError('Give either a query or --file.');
  if (given !== undefined && /^[^\s'"]+\.sql$/i.test(given)) throw usageError(`To run a file, pass it as -f ${given}.`);
  if (given !== undefined && given !== '-') return given;
  if (file === undefined && given === undefined && process.stdin.isTTY) {
    throw usageError('Give a query, or a file with -f. For the tables and their columns, pass --describe.');
  }
  return (await readText(file ?? '-', { signal, maxBytes: MOST_QUERY_BYTES })).text;
}

/** The name of the zone that times are printed in. A TZ such as `JST-9` has none that DuckDB would know. */
function localZone(): string {
  const timeZone = Intl.DateTimeFormat().resolvedOptions().timeZone || 'UTC';
  const now = new Date();
  if (now.toLocaleString('sv', { timeZone }) === formatTime(now)) return timeZone;
  throw usageError('SQL needs to know your time zone by its name. Set TZ to one such as Asia/Tokyo or UTC.');
}

async function inEtcd(cli: Invocation, text: string, options: SqlFlags): Promise<SqlResult> {
  const { at, since, until, secrets, timeout, maxRows: rows, maxMemory: memoryBytes } = options;
  const fleet = await readFleet(options);
  const connecting = fleet?.map(async (member) => [member.name, await connectMember(cli, member)] as const);
  const outcomes = await Promise.allSettled(connecting ?? []);
  const failures = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? (outcome.reason as Error) : []));
  if (failures.length > 1 && failures[0] instanceof AnnalsError) {
    throw new AnnalsError(failures[0].code, failures.map(({ message }) => message).join('\n'));
  }
  const clusters: Registry | Record<string, Registry> = connecting
    ? Object.fromEntries(await Promise.all(connecting))
    : await cli.connect();
  const { query } = await import('../../sql/index.ts');
  using progress = new Progress('Running the query');
  return await query(clusters, text, {
    at,
    since,
    until,
    secrets,
    timeZone: localZone(),
    limits: { timeout, rows, memoryBytes },
    onProgress: ({ done, total }) =>
      done < total
        ? progress.update(`Reading history: ${done} of ${total} pieces`, done / total)
        : progress.update('Running the query'),
    signal: cli.signal,
  });
}

async function throughGateway(cli: Invocation, text: string, options: SqlFlags): Promise<SqlResult> {
  const { at, since, until, secrets = false, cluster, fleet, timeout, maxRows, maxMemory } = options;
  if ((cluster ?? fleet) !== undefined) {
    throw usageError(
      'A gateway has clusters of its own. Choose among them with the column cluster, not with --cluster or --fleet.',
    );
  }
  if ((timeout ?? maxRows ?? maxMemory) !== undefined) {
    throw usageError('A gateway has limits of its own. Leave out --timeout, --max-rows and --max-memory.');
  }
  // This corrects a point such as `10m` by the gateway's clock.
  if ([at, since, until].some((point) => point instanceof Date)) await cli.reader();
  const client = (await cli.gateway())!;
  using _ = new Progress('Running the query');
  return await client.sql(text, { at, since, until, secrets, timeZone: localZone(), signal: cli.signal });
}

function cellOf(value: unknown, { type }: SqlColumn): Cell {
  if (value === null) return undefined;
  if (typeof value !== 'string') return printJson(value);
  return type === 'TIMESTAMP WITH TIME ZONE' ? formatTime(value) : value;
}

async function describe(format: Format, wanted: string | true): Promise<void> {
  const tables = Object.entries(SQL_TABLES).filter(([name]) => wanted === true || name === wanted.toLowerCase());
  if (tables.length === 0) {
    throw new AnnalsError(
      'NOT_FOUND',
      `There is no table ${wanted}. The tables are ${Object.keys(SQL_TABLES).join(', ')}.`,
    );
  }
  const rows = tables.flatMap(([table, { columns }]) =>
    columns.map(([column, type, meaning]) => ({ table, column, type, meaning })),
  );
  if (format === 'csv') return printCsv(Object.keys(rows[0]!), rows.map(Object.values));
  if (format !== 'table') return printItems(format, rows, rows);
  for (const [name, { row, columns }] of tables) {
    print(`${paint('bold', name)}: ${row}.`);
    printTable(
      undefined,
      columns.map(([column, ...rest]) => [`  ${column}`, ...rest]),
    );
    print();
  }
  print(`${paint('bold', 'Functions')}, beside DuckDB's own:`);
  printTable(
    undefined,
    Object.entries(SQL_FUNCTIONS).map(([call, meaning]) => [`  ${call}`, meaning]),
  );
}
