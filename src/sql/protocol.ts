import type { ErrorCode } from '../errors/index.ts';
import type { SqlColumn } from '../events/index.ts';
import type { TableName } from '../kinds/index.ts';
import type { RevisionRange, RowLabels } from '../store/internal.ts';

// What passes between a query and the process that runs DuckDB for it.

/** What the process writes to standard error just before it ends itself for using too much memory. */
export const OUT_OF_MEMORY = 'The query is over its limit of memory.';

/** The columns that are costly to read, and so are read only for a query that names them. */
export interface CostlyColumns {
  value: boolean;
  previous: boolean;
  /** `username`, and the other columns that come from the cluster's requests. */
  users: boolean;
}

/** The rows of a table that can matter to a query. A limit that is left out allows any. Times are in milliseconds. */
export interface RowLimits extends RowLabels {
  clusters?: readonly string[] | undefined;
  from?: number | undefined;
  to?: number | undefined;
}

/** What a query needs of one table. */
export type TableNeeds = RowLimits & CostlyColumns;

/** What a query needs of each table that it reads. */
export type QueryNeeds = Partial<Record<TableName, TableNeeds>>;

/** The tables whose rows are made from records. */
export type RecordTable = Exclude<TableName, 'gaps'>;

/** How a part is made from files with the archive's columns. Equal recipes make equal parts from the same files. */
export interface Recipe extends RowLabels, CostlyColumns {
  table: RecordTable;
  /** The roots of the collections whose values are secret. Undefined if the caller may see secrets. */
  hiddenRoots: readonly string[] | undefined;
}

/** Parts that hold rows of one cluster's table, and which of their rows count. */
export interface PartList {
  cluster: string;
  table: RecordTable;
  files: string[];
  range?: RevisionRange;
  /** The rows of these keys are out of date. */
  exceptKeys?: string[];
  /** The keys for the parts' encrypted values. Undefined if the parts have none, or if they are to stay null. */
  keyring?: readonly string[] | undefined;
}

/** What the process is started with. */
export interface EngineSettings {
  query: string;
  timeZone: string;
  /** The only directory that the query may read. It holds nothing but parts that the caller may see. */
  directory: string;
  limits: { memoryBytes: number; rows: number; resultBytes: number };
}

/** A query's rows, each as a list of cells. */
export interface RawResult {
  columns: SqlColumn[];
  rows: unknown[][];
  /** The clusters of which a value could not be read. */
  unreadable: string[];
}

/** What the process can be asked, in this order. It answers one request at a time. */
export interface EngineCalls {
  /** Checks the query, and finds what it needs. */
  open(settings: EngineSettings): Promise<QueryNeeds>;
  /** Writes a part. `named` has the key, revision, user, match, impersonator and reason of each change that has a user. */
  makePart(job: {
    recipe: Recipe;
    files: string[];
    range?: RevisionRange;
    named?: unknown[][];
    target: string;
  }): Promise<void>;
  /** Adds rows that are in no part. A row of `gaps` is its cells, and any other has the columns of `changes`. */
  addRows(job: { table: TableName; rows: unknown[][] }): Promise<void>;
  run(job: { needs: QueryNeeds; parts: PartList[] }): Promise<RawResult>;
}

export type EngineRequest = {
  [Name in keyof EngineCalls]: [Name, ...Parameters<EngineCalls[Name]>];
}[keyof EngineCalls];

export type EngineReply = { result: unknown } | { code: ErrorCode; message: string };
