import { resolve } from 'node:path';
import { AnnalsError, checkWhole } from '../errors/index.ts';
import type { Point } from '../query/index.ts';
import { defaultCacheDirectory } from '../store/internal.ts';

/** The bounds on one query. Past one, the query fails with `TOO_LARGE`, or for time with `TIMEOUT`. */
export interface SqlLimits {
  /** Milliseconds for the whole query, its reading included. Default 600,000. */
  timeout: number;
  /** The memory of the process that runs DuckDB. Default 640 MiB. */
  memoryBytes: number;
  /** The rows of the result. Default 100,000. */
  rows: number;
  /** The size of the result. Default 64 MiB. */
  resultBytes: number;
  /** The size of the cache, which must hold all that one query reads. `ANNALS_SQL_CACHE_BYTES`. Default 2 GiB. */
  cacheBytes: number;
}

/** What `query` takes. A point is a time, or for a single registry also a revision. */
export interface SqlOptions {
  /** Ask as of this point: `records` and `containers` are as they were then, and history ends there. */
  at?: Point | undefined;
  /** `changes`, `events` and `gaps` begin after this revision, or at this time. */
  since?: Point | undefined;
  /** `changes`, `events` and `gaps` end at this point. */
  until?: Point | undefined;
  /** Decrypt what the registry's keyring can. By default secret values are null, and credentials are placeholders. */
  secrets?: boolean | undefined;
  /** The zone in which the query's dates and days are meant, such as `Europe/Paris`. Default `UTC`. */
  timeZone?: string | undefined;
  /** Where the cache is kept. Default: `sql` under `ANNALS_CACHE_DIR`, or else under `~/.cache/annals`. */
  cacheDirectory?: string | undefined;
  limits?: Partial<SqlLimits> | undefined;
  /** Told how many of the pieces of history that the query needs are ready. The total grows with each cluster. */
  onProgress?: ((progress: { done: number; total: number }) => void) | undefined;
  signal?: AbortSignal | undefined;
}

const LONGEST_QUERY = 100_000;
/** Node and DuckDB take about half of this before they have read a row. */
const LEAST_MEMORY = 256 * 2 ** 20;
const LONGEST_TIMEOUT = 2 ** 31 - 1;

export function limitsOf({ limits: given = {} }: SqlOptions): SqlLimits {
  const {
    timeout = 600_000,
    memoryBytes = 640 * 2 ** 20,
    rows = 100_000,
    resultBytes = 64 * 2 ** 20,
    cacheBytes = Number(process.env.ANNALS_SQL_CACHE_BYTES || 2 * 2 ** 30),
  } = given;
  checkWhole(given.cacheBytes === undefined ? 'ANNALS_SQL_CACHE_BYTES' : 'limits.cacheBytes', cacheBytes, 1);
  checkWhole('The limit of memory, in bytes,', memoryBytes, LEAST_MEMORY);
  for (const [name, limit] of Object.entries({ timeout, rows, resultBytes })) checkWhole(`limits.${name}`, limit, 1);
  return { timeout: Math.min(timeout, LONGEST_TIMEOUT), memoryBytes, rows, resultBytes, cacheBytes };
}

export function cacheDirectoryOf({ cacheDirectory }: SqlOptions): string {
  return resolve(cacheDirectory ?? defaultCacheDirectory());
}

/** Refuses a request that cannot be answered, before any work is done. */
export function checkRequest(text: string, clusters: number, { at, since, until, timeZone }: SqlOptions): void {
  const invalid = (message: string): AnnalsError => new AnnalsError('INVALID', message);
  if (typeof text !== 'string') throw invalid('The query must be a text.');
  // DuckDB would read only up to that character, and answer another question.
  if (text.includes('\0')) throw invalid('The query holds a null character. Save it as UTF-8 text.');
  if (text.length > LONGEST_QUERY) throw new AnnalsError('TOO_LARGE', `A query may have ${LONGEST_QUERY} characters.`);
  if (clusters > 1 && [at, since, until].some((point) => typeof point === 'number')) {
    throw invalid('A revision belongs to one registry. For several clusters, give a time.');
  }
  const end = until ?? at;
  if (since !== undefined && typeof since === typeof end && since > end!) {
    throw invalid(`since is later than ${until === undefined ? 'at' : 'until'}.`);
  }
  try {
    Intl.DateTimeFormat('en', { timeZone: timeZone ?? 'UTC' });
  } catch {
    throw invalid(`${JSON.stringify(timeZone)} is not a time zone. Give one such as Europe/Paris.`);
  }
}
