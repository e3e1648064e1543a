import { EVENTS, SQL_TABLES, type TableName } from '../../kinds/index.ts';
import type { CostlyColumns, RecordTable } from '../protocol.ts';
import { amountIn, inPodSpec } from './macros.ts';
import { COSTLY } from './needs.ts';

/** The names of a table's columns, without the costly ones that are not needed. */
export function columnsOf(table: TableName, needs: CostlyColumns): string[] {
  const isCostly = table === 'records' || table === 'changes';
  const unneeded = Object.entries(COSTLY).flatMap(([column, names]) =>
    needs[column as keyof CostlyColumns] ? [] : names,
  );
  return SQL_TABLES[table].columns.map(([name]) => name).filter((name) => !isCostly || !unneeded.includes(name));
}

const EVENT = JSON.stringify({
  metadata: { creationTimestamp: 'TIMESTAMPTZ' },
  involvedObject: { kind: 'VARCHAR', name: 'VARCHAR' },
  series: { count: 'BIGINT', lastObservedTime: 'TIMESTAMPTZ' },
  ...Object.fromEntries(['type', 'reason', 'message'].map((name) => [name, 'VARCHAR'])),
  ...Object.fromEntries(['firstTimestamp', 'lastTimestamp', 'eventTime'].map((name) => [name, 'TIMESTAMPTZ'])),
  count: 'BIGINT',
});

/** The column for an amount that a pod sets for all its containers together. */
function podLevel(column: `${'cpu' | 'memory'}_${string}`, amounts: 'requests' | 'limits'): string {
  return `${amountIn(`${inPodSpec('resources')}.${amounts}`, column.startsWith('cpu') ? 'cpu' : 'memory')} AS pod_${column}`;
}

/**
 * The query that makes a table's rows, but for `cluster`, from `source`, whose rows have the columns of `changes`. The
 * rows of `events` are then versions of Events, with their `uid` and `rev`. In `containers` and `events`, a record that is
 * marked `unreadable` has one row that says only that.
 */
export function rowsFrom(source: string, table: RecordTable, columns: readonly string[]): string {
  if (table === 'containers') {
    return `SELECT key, kind, namespace, name, uid, workload, unnest(if(unreadable, [NULL], annals_containers(o)), recursive := true),
        o.spec.nodeName AS node, o.status.phase AS phase, o.metadata.creationTimestamp AS created,
        ${podLevel('cpu_request', 'requests')}, ${podLevel('cpu_limit', 'limits')},
        ${podLevel('memory_request', 'requests')}, ${podLevel('memory_limit', 'limits')}, unreadable
      FROM (SELECT *, annals_object(value) AS o, url_decode(nullif(split_part(key, '/', 4), '-')) AS workload
            FROM ${source} WHERE prefix(key, 'pod/') OR prefix(key, 'deployment/'))`;
  }
  if (table === 'events') {
    // Older and newer reporters put an Event's count and its times into different fields.
    return `SELECT key, namespace, o.involvedObject.kind AS kind, o.involvedObject.name AS name, o.type AS type,
        o.reason AS reason, trim(o.message, E' \\t\\r\\n') AS message,
        coalesce(nullif(o.series.count, 0), nullif(o.count, 0), 1) AS count,
        coalesce(o.firstTimestamp, o.eventTime, o.metadata.creationTimestamp) AS first_time,
        coalesce(o.series.lastObservedTime, o.lastTimestamp, first_time) AS time, uid, rev, unreadable
      FROM (SELECT key, namespace, uid, rev, unreadable, from_json(value, '${EVENT}') AS o
            FROM ${source} WHERE prefix(key, '${EVENTS}/') AND (value IS NOT NULL OR unreadable))`;
  }
  return `SELECT ${columns.filter((name) => name !== 'cluster').join(', ')} FROM ${source}`;
}
