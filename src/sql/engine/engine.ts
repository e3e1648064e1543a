import { BLOB, type DuckDBBlobValue, INTEGER, VARCHAR } from '@duckdb/node-api';
import { AnnalsError, messageOf } from '../../errors/index.ts';
import { SQL_TABLES, type TableName } from '../../kinds/index.ts';
import { Keyring, valueInCell } from '../../store/internal.ts';
import { printJson } from '../../text/index.ts';
import type { EngineCalls, EngineSettings, PartList, QueryNeeds, RawResult } from '../protocol.ts';
import { check, NOT_A_SELECT } from './check.ts';
import { Database, listOf, literal } from './database.ts';
import { needsOf } from './needs.ts';
import { PartMaker } from './part-maker.ts';
import { readResult } from './results.ts';
import { columnsOf, rowsFrom } from './shapes.ts';
import type { Syntax } from './syntax.ts';
import { ALL_COLUMNS, declarationOf, searchForUnreadable, viewOf } from './views.ts';

const TABLES = Object.keys(SQL_TABLES) as TableName[];

type Input<Name extends keyof EngineCalls> = Parameters<EngineCalls[Name]>[0];

/** Runs one query, in a DuckDB that can read the query's own parts and nothing else. */
export class Engine implements EngineCalls {
  #settings!: EngineSettings;
  #database!: Database;
  #maker: PartMaker | undefined;

  async open(settings: EngineSettings): Promise<QueryNeeds> {
    const { query, timeZone, directory, limits } = (this.#settings = settings);
    const database = (this.#database = await Database.open(limits.memoryBytes));
    await database.run(`SET GLOBAL TimeZone = ${literal(timeZone)};
      SET allowed_directories = ${listOf([directory])};
      SET enable_external_access = false;
      SET lock_configuration = true;
      CREATE TABLE outdated (list INTEGER, key VARCHAR);
      CREATE TABLE arriving (${declarationOf('changes').replaceAll(' JSON', ' VARCHAR')});
      ${TABLES.map((table) => `CREATE TABLE added_${table} (${declarationOf(table)}); ${viewOf(table, ALL_COLUMNS, [])}`).join('')}`);
    const root = await this.#parse(query);
    const tables = new Set(check(query, root));
    // A mistake in the query is found here, before anything is read.
    if ((await database.connection.prepare(query)).parameterCount > 0) {
      throw new AnnalsError('INVALID', 'A query cannot have parameters, such as ? or $1. Write the values into it.');
    }
    return needsOf(root, tables, (expression) => this.#timeOf(expression));
  }

  async makePart(job: Input<'makePart'>): Promise<void> {
    await (this.#maker ??= await PartMaker.open(this.#settings.limits.memoryBytes)).make(job);
  }

  async addRows({ table, rows }: Input<'addRows'>): Promise<void> {
    if (table === 'gaps') return this.#database.append('added_gaps', rows);
    await this.#database.append('arriving', rows);
    const source =
      '(SELECT * REPLACE (TRY_CAST(value AS JSON) AS value, TRY_CAST(previous AS JSON) AS previous), false AS unreadable FROM arriving)';
    await this.#database.run(`INSERT INTO added_${table}
      SELECT ${literal(rows[0]![0] as string)}, * EXCLUDE (unreadable) FROM (${rowsFrom(source, table, [...columnsOf(table, ALL_COLUMNS), 'unreadable'])});
      CREATE OR REPLACE TABLE arriving AS FROM arriving LIMIT 0`);
  }

  async run({ needs, parts }: Input<'run'>): Promise<RawResult> {
    const database = this.#database;
    this.#maker?.close();
    const unreadable = this.#defineReveal(parts);
    await database.append(
      'outdated',
      parts.flatMap(({ exceptKeys = [] }, index) => exceptKeys.map((key) => [index, key])),
    );
    try {
      for (const table of TABLES) if (needs[table]) await database.run(viewOf(table, needs[table], parts));
      for (const [index, list] of parts.entries()) {
        const search = searchForUnreadable(list, index, needs[list.table]!);
        if (search && (await database.cell(search))) unreadable.add(list.cluster);
      }
      const result = await readResult(await database.connection.stream(this.#settings.query), this.#settings.limits);
      return { ...result, unreadable: [...unreadable] };
    } catch (cause) {
      // A query cannot know the directory, so only a fault of a part's file names it.
      if (!messageOf(cause).includes(this.#settings.directory)) throw cause;
      throw new AnnalsError('CORRUPT', "A file in the query's cache is damaged.", { cause });
    }
  }

  /** Lets the views decrypt values, in memory only. The set that it returns gains each cluster for which that fails. */
  #defineReveal(parts: readonly PartList[]): Set<string> {
    const unreadable = new Set<string>();
    const keyrings = parts.map(({ keyring = [] }) => new Keyring(keyring));
    this.#database.define(
      'annals_reveal',
      [INTEGER, VARCHAR, BLOB],
      (list: number, key: string, cell: DuckDBBlobValue) => {
        try {
          return printJson(valueInCell(key, cell.bytes, keyrings[list]!));
        } catch {
          unreadable.add(parts[list]!.cluster);
          return undefined;
        }
      },
    );
    return unreadable;
  }

  async #parse(query: string): Promise<Syntax> {
    const json = (await this.#database.cell('SELECT json_serialize_sql($1::VARCHAR)::VARCHAR', query)) as string;
    // A node without a place has the largest 64-bit number, which a double would not give back.
    const reviver = (name: string, value: unknown): unknown =>
      name === 'query_location' && !Number.isSafeInteger(value) ? undefined : value;
    const { statements, error_type } = JSON.parse(json, reviver) as {
      statements?: { node: Syntax }[];
      error_type?: string;
    };
    // Only this call gives the message together with the place.
    if (error_type === 'parser') await this.#database.connection.extractStatements(query);
    if (statements?.length === 0) throw new AnnalsError('INVALID', 'The query is empty.');
    if (statements?.length !== 1) throw new AnnalsError('INVALID', NOT_A_SELECT);
    return statements[0]!.node;
  }

  async #timeOf(expression: Syntax): Promise<number | undefined> {
    const node = await this.#parse('SELECT NULL::TIMESTAMPTZ');
    node.select_list![0]!.child = expression;
    try {
      const tree = JSON.stringify({ error: false, statements: [{ node, named_param_map: [] }] });
      const query = (await this.#database.cell('SELECT json_deserialize_sql($1::JSON)', tree)) as string;
      const time = await this.#database.cell(`SELECT epoch_ms((${query}))`);
      return time === null ? undefined : Number(time);
    } catch {
      // The query itself will say what is wrong, if it ever needs this value.
      return undefined;
    }
  }
}
