import type { TableName } from '../../kinds/index.ts';
import type { CostlyColumns, QueryNeeds, RowLimits, TableNeeds } from '../protocol.ts';
import { type ConditionReader, either, limitsOf } from './row-limits.ts';
import { folded, nodesIn, type Syntax } from './syntax.ts';

// Works out which tables, rows and columns a query can use. In doubt it asks for more, never for less.

/** The columns of each table by which rows are left unread. An Event's `kind` is only checked for its spelling. */
const LIMITING: Record<TableName, string[]> = {
  records: ['cluster', 'kind', 'namespace'],
  changes: ['cluster', 'kind', 'namespace', 'time'],
  containers: ['cluster', 'kind', 'namespace'],
  events: ['cluster', 'kind', 'namespace', 'time'],
  gaps: ['cluster'],
};

/** The costly columns, each with the names of the columns that it stands for. A restore gives its reason in its request. */
export const COSTLY: Record<keyof CostlyColumns, string[]> = {
  value: ['value'],
  previous: ['previous'],
  users: ['username', 'user_match', 'impersonated_by', 'reason'],
};
const EVERYTHING: TableNeeds = { value: true, previous: true, users: true };

/** `tables` are the nodes of the query that name one of Annals's tables. */
export async function needsOf(
  root: Syntax,
  tables: ReadonlySet<Syntax>,
  timeOf: ConditionReader['timeOf'],
): Promise<QueryNeeds> {
  const nodes = nodesIn(root, (node) => node.show_type === 'DESCRIBE');
  const understood = new Map<Syntax, TableNeeds>();
  for (const select of nodes.filter(({ type }) => type === 'SELECT_NODE')) {
    for (const table of tablesIn(select.from_table!)) {
      // With its columns renamed, a table's own names mean nothing. A sample is drawn before the WHERE clause.
      if (!tables.has(table) || table.column_name_alias?.length || table.sample || select.sample) continue;
      understood.set(table, { ...(await rowsUsed(select, table, tables, timeOf)), ...columnsUsed(select, table) });
    }
  }
  const needs: QueryNeeds = {};
  for (const table of nodes.filter((node) => tables.has(node))) {
    const name = nameOf(table);
    const own = understood.get(table) ?? EVERYTHING;
    const known = needs[name] ?? own;
    const isUsed = (column: keyof CostlyColumns): boolean =>
      (own[column] || known[column]) && (name === 'changes' || (name === 'records' && column === 'value'));
    needs[name] = {
      ...either(known, own),
      value: isUsed('value'),
      previous: isUsed('previous'),
      users: isUsed('users'),
    };
  }
  return needs;
}

function nameOf(table: Syntax): TableName {
  return folded(table.table_name!) as TableName;
}

/** What a FROM clause joins. A join that has a name of its own hides its tables' names, so it counts as one. */
function tablesIn(from: Syntax): Syntax[] {
  return from.type === 'JOIN' && !from.alias ? [...tablesIn(from.left!), ...tablesIn(from.right!)] : [from];
}

function joinsIn(from: Syntax): Syntax[] {
  return from.type === 'JOIN' ? [from, ...joinsIn(from.left!), ...joinsIn(from.right!)] : [];
}

function aliasOf(table: Syntax): string {
  return folded(table.alias || table.table_name!);
}

async function rowsUsed(
  select: Syntax,
  table: Syntax,
  tables: ReadonlySet<Syntax>,
  timeOf: ConditionReader['timeOf'],
): Promise<RowLimits> {
  const joins = joinsIn(select.from_table!);
  // In a join by position or by nearness, leaving out a row changes the partners of other rows.
  if (!select.where_clause || joins.some(({ ref_type }) => !['REGULAR', 'CROSS'].includes(ref_type!))) return {};
  const isOnlyTested = ({ join_type, right }: Syntax): boolean =>
    ['SEMI', 'ANTI'].includes(join_type!) && nodesIn(right!).includes(table);
  if (joins.some(isOnlyTested)) return {};
  const isAliasShared = tablesIn(select.from_table!).some(
    (other) => other !== table && folded(other.alias || other.table_name || '') === aliasOf(table),
  );
  if (isAliasShared) return {};
  // A bare name may mean the column that two other tables are joined on, or one that compares in another way.
  const isPlainPair = joins.length === 1 && tablesIn(select.from_table!).every((one) => tables.has(one));
  const mayBeOthers = !isPlainPair && joins.some(({ using_columns }) => using_columns?.length);
  const name = nameOf(table);
  const columnOf = ({ column_names = [] }: Syntax): string | undefined => {
    const [first, second, ...more] = column_names.map(folded);
    const column =
      second === undefined ? !mayBeOthers && first : more.length === 0 && first === aliasOf(table) && second;
    return column && LIMITING[name].includes(column) ? column : undefined;
  };
  const limits = await limitsOf(select.where_clause, { columnOf, timeOf });
  // An Event's row is its last version, which may be later than the query's end. Its earlier ones must not stand in.
  return name === 'events' ? { ...limits, to: undefined } : limits;
}

function columnsUsed(select: Syntax, table: Syntax): CostlyColumns {
  const alias = aliasOf(table);
  const nodes = nodesIn(select, (node) => node === select.cte_map);
  // `ORDER BY ALL` is parsed as a star, but means only the selected columns.
  const orderings = new Set(nodes.flatMap(({ orders = [] }) => orders.map(({ expression }) => expression)));
  const takesAll = (node: Syntax): boolean => {
    if (node.class === 'STAR')
      return (!orderings.has(node) || Boolean(node.expr)) && [alias, ''].includes(folded(node.relation_name ?? ''));
    const isWholeRow = node.column_names !== undefined && folded(node.column_names.at(-1)!) === alias;
    return isWholeRow || node.class === 'POSITIONAL_REFERENCE' || node.ref_type === 'NATURAL';
  };
  if (nodes.some(takesAll)) return EVERYTHING;
  const named = new Set<string>();
  for (const { column_names = [], using_columns = [], function_name, qualified_name } of nodes) {
    // A call may be written as `value.json_keys()`.
    const path = (function_name === undefined ? column_names : (qualified_name?.path ?? []).slice(0, -1)).map(folded);
    for (const name of [...using_columns.map(folded), path[0], path[path.indexOf(alias) + 1]])
      if (name) named.add(name);
  }
  const isNamed = (column: keyof CostlyColumns): boolean => COSTLY[column].some((name) => named.has(name));
  return { value: isNamed('value'), previous: isNamed('previous'), users: isNamed('users') };
}
