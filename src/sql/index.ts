import { AnnalsError } from '../errors/index.ts';
import type { SqlResult } from '../events/index.ts';
import type { Registry } from '../store/index.ts';
import type { SqlOptions } from './options.ts';
import { runQuery } from './run.ts';

export type { SqlColumn, SqlResult, SqlSource } from '../events/index.ts';
export type { SqlLimits, SqlOptions } from './options.ts';

/**
 * Runs one SELECT over the tables `records`, `changes`, `containers`, `events` and `gaps`. Pass a registry, which is
 * then the cluster `default`, or several by name. The query sees one revision of each, with every write that was made
 * before the call. If one cannot be read, the call fails and names it. Look at `sources` for what the answer lacks.
 */
export async function query<Row = Record<string, unknown>>(
  clusters: Registry | Readonly<Record<string, Registry>>,
  text: string,
  options: SqlOptions = {},
): Promise<SqlResult<Row>> {
  const named =
    typeof clusters.prefix === 'string' ? { default: clusters as Registry } : (clusters as Record<string, Registry>);
  const sources = Object.entries(named).map(([name, registry]) => ({
    name,
    registry,
    secrets: options.secrets === true,
  }));
  if (sources.length === 0) throw new AnnalsError('INVALID', 'A query needs at least one registry.');
  return (await runQuery(sources, text, options)) as SqlResult<Row>;
}
