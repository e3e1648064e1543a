import type { MissingNamespace, Unrecorded } from './coverage.ts';
import type { Gap, Interval, Staleness } from './stream.ts';

/** A column of a query's result. */
export interface SqlColumn {
  name: string;
  /** DuckDB's name for its type, such as `VARCHAR` or `TIMESTAMP WITH TIME ZONE`. */
  type: string;
}

/** What a query read of one cluster, and what that lacks. */
export interface SqlSource {
  cluster: string;
  /** The query saw the registry as it was at this revision. */
  rev: number;
  /** The mirrored collections that it read while their mirror was behind. */
  stale: Staleness[];
  /** The gaps in the history that it read. */
  gaps: Gap[];
  /** What it asked about, but no mirror recorded. */
  unrecorded: Unrecorded[];
  /** For a query of users: the times in which none could be recorded. `always` if none ever was. */
  unnamed?: Interval[] | 'always';
  /** Kinds that it asked for, which the registry has never heard of, or which its `table` never has. `meant` is a similar one. */
  unknownKinds?: { kind: string; meant?: string; table?: string }[];
  /** Namespaces that it asked for, which the cluster did not have at the point asked about. */
  missingNamespaces?: MissingNamespace[];
  /** Encrypted collections that it asked for by name, and whose values were null because secrets were not asked for. */
  withheld?: string[];
  /** Some values that it needed cannot be read: they were purged, are damaged, or need a key that the keyring lacks. */
  unreadable?: true;
  /** The caller may see only a part of this cluster, and the query saw only that part. */
  limited?: true;
  /** Of what the query asks of some table, the caller may see nothing. */
  forbidden?: true;
}

/** The answer to a query. */
export interface SqlResult<Row = Record<string, unknown>> {
  columns: SqlColumn[];
  /** Times are RFC 3339 in UTC, and JSON is parsed. An integer that a number cannot hold exactly is a bigint. */
  rows: Row[];
  sources: SqlSource[];
}
