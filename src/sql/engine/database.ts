import { availableParallelism } from 'node:os';
import {
  type DuckDBConnection,
  DuckDBInstance,
  DuckDBScalarFunction,
  type DuckDBType,
  type DuckDBValue,
  VARCHAR,
} from '@duckdb/node-api';
import { MACROS } from './macros.ts';

/** A thread that parses a row group of pods needs about a third of this, and the rest is for the query's own state. */
const BYTES_A_THREAD = 300 * 2 ** 20;
/** The share of the process's memory that DuckDB may plan with. The rest is Node's, and what DuckDB does not count. */
const PLANNED_SHARE = 0.6;

/** A text as an SQL literal. */
export function literal(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}

export function listOf(texts: readonly string[]): string {
  return `[${texts.map(literal).join(', ')}]::VARCHAR[]`;
}

/** The condition that a column has one of some texts. Without the texts, it always holds. */
export function among(column: string, texts: readonly string[] | undefined): string {
  return texts ? `${column} IN (${texts.map(literal).join(', ')})` : 'true';
}

/** A DuckDB in memory, which has Annals's functions, loads no extension, and writes no temporary file. */
export class Database {
  readonly connection: DuckDBConnection;
  readonly #instance: DuckDBInstance;

  static async open(memoryBytes: number, settings: Record<string, string> = {}): Promise<Database> {
    const instance = await DuckDBInstance.create(':memory:', {
      autoinstall_known_extensions: 'false',
      autoload_known_extensions: 'false',
      allow_community_extensions: 'false',
      enable_external_file_cache: 'false',
      temp_directory: '',
      memory_limit: `${Math.round(memoryBytes * PLANNED_SHARE)}B`,
      threads: String(Math.min(availableParallelism(), Math.floor(memoryBytes / BYTES_A_THREAD) || 1)),
      ...settings,
    });
    const database = new Database(instance, await instance.connect());
    await database.run(MACROS);
    return database;
  }

  private constructor(instance: DuckDBInstance, connection: DuckDBConnection) {
    this.#instance = instance;
    this.connection = connection;
  }

  async run(statements: string): Promise<void> {
    await this.connection.run(statements);
  }

  /** The first cell of a query's answer. */
  async cell(query: string, ...parameters: string[]): Promise<DuckDBValue> {
    return (await this.connection.runAndReadAll(query, parameters)).getRows()[0]![0]!;
  }

  /** Adds rows to a table. Each cell is passed as text, which DuckDB casts to its column's type. */
  async append(table: string, rows: Iterable<readonly unknown[]>): Promise<void> {
    const appender = await this.connection.createAppender(table);
    for (const row of rows) {
      for (const cell of row) {
        if (cell === undefined || cell === null) appender.appendNull();
        else appender.appendVarchar(String(cell as string | number | boolean));
      }
      appender.endRow();
    }
    appender.closeSync();
  }

  /** Defines a function that gives text. `compute` is not called for a row in which an argument is null. */
  define(name: string, parameterTypes: DuckDBType[], compute: (...cells: never[]) => string | undefined): void {
    const mainFunction: Parameters<typeof DuckDBScalarFunction.create>[0]['mainFunction'] = (_, input, output) => {
      for (const [index, cells] of input.getRows().entries()) {
        output.setItem(index, cells.includes(null) ? null : (compute(...(cells as never[])) ?? null));
      }
      output.flush();
    };
    this.connection.registerScalarFunction(
      DuckDBScalarFunction.create({ name, parameterTypes, returnType: VARCHAR, mainFunction }),
    );
  }

  close(): void {
    this.connection.closeSync();
    this.#instance.closeSync();
  }
}
