import { SQL_TABLES, type TableName } from '../../kinds/index.ts';
import type { CostlyColumns, PartList, TableNeeds } from '../protocol.ts';
import { among, listOf, literal } from './database.ts';
import { columnsOf } from './shapes.ts';

// Each table that a query sees is a view. It joins the parts with a table in memory, for the rows that are in no part.

export const ALL_COLUMNS: CostlyColumns = { value: true, previous: true, users: true };
/** Beside its own columns, a version of an Event has these, by which its last one is found. */
const OF_VERSIONS = { uid: 'VARCHAR', rev: 'BIGINT' };

/** The columns of a table as CREATE TABLE takes them. */
export function declarationOf(table: TableName): string {
  const more = table === 'events' ? Object.entries(OF_VERSIONS) : [];
  return [...SQL_TABLES[table].columns, ...more].map(([name, type]) => `${name} ${type}`).join(', ');
}

/** The statement that defines a table. The keys that the list at some index leaves out are in `outdated` under it. */
export function viewOf(table: TableName, needs: CostlyColumns, lists: readonly PartList[]): string {
  const shown = columnsOf(table, needs);
  const columns = table === 'events' ? [...shown, ...Object.keys(OF_VERSIONS)] : shown;
  const sources = lists.flatMap((list, index) =>
    list.table === table && list.files.length > 0 ? [selectFrom(list, index, columns)] : [],
  );
  const rows = [`SELECT ${columns.join(', ')} FROM added_${table}`, ...sources].join(' UNION ALL ');
  const last =
    table === 'events' ? 'QUALIFY row_number() OVER (PARTITION BY cluster, key, uid ORDER BY rev DESC) = 1' : '';
  return `CREATE OR REPLACE VIEW ${table} AS SELECT ${shown.join(', ')} FROM (${rows}) ${last};`;
}

/** The query that tells whether a list has a record whose value is needed but is purged or damaged, if it can have one. */
export function searchForUnreadable(list: PartList, index: number, needs: TableNeeds): string | undefined {
  if (list.files.length === 0 || !(needs.value || isMadeOfValues(list.table))) return undefined;
  // A part that was made for all kinds and namespaces may serve a query for a few.
  const kinds = list.table === 'changes' ? needs.kinds : undefined;
  const chosen = `${among('kind', kinds)} AND ${among('namespace', needs.namespaces)}`;
  return `SELECT EXISTS (SELECT 1 ${rowsOf(list, index)} AND unreadable AND ${chosen})`;
}

function isMadeOfValues(table: TableName): boolean {
  return table === 'containers' || table === 'events';
}

function rowsOf({ files, range, exceptKeys }: PartList, index: number): string {
  const conditions = [
    range ? `rev > ${range.after} AND rev <= ${range.through}` : 'true',
    exceptKeys?.length ? `key NOT IN (SELECT key FROM outdated WHERE list = ${index})` : 'true',
  ];
  return `FROM read_parquet(${listOf(files)}, hive_partitioning = false) WHERE ${conditions.join(' AND ')}`;
}

function selectFrom(list: PartList, index: number, columns: string[]): string {
  const { cluster, table, keyring } = list;
  const cellOf = (name: string): string => {
    if (name === 'cluster') return literal(cluster);
    if (!keyring || (name !== 'value' && name !== 'previous')) return name;
    return `if(locked_${name} IS NULL, ${name}, TRY_CAST(annals_reveal(${index}, key, locked_${name}) AS JSON))`;
  };
  return `SELECT ${columns.map(cellOf).join(', ')} ${rowsOf(list, index)} ${isMadeOfValues(table) ? 'AND NOT unreadable' : ''}`;
}
