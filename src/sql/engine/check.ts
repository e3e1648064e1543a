import { SQL_TABLES } from '../../kinds/index.ts';
import { refusal } from './errors.ts';
import { childrenOf, folded, type Syntax } from './syntax.ts';

// The first of two guards. The second is that DuckDB itself is locked, and can reach nothing but the query's own parts.

const QUERIES = new Set(['SELECT_NODE', 'SET_OPERATION_NODE', 'RECURSIVE_CTE_NODE']);
const TABLE_FUNCTIONS = new Set(['unnest', 'range', 'generate_series', 'json_each', 'json_tree']);
/** The other functions that have an effect, run SQL that is given as text, or tell about DuckDB or the machine. */
const REFUSED_FUNCTIONS = new RegExp(
  '^(__|annals_|duckdb_|parse_duckdb|pg_|txid_|sleep|json_(de)?serialize|current_(setting|query|connection|transaction))' +
    '|^(getvariable|write_log|nextval|currval|setval|setseed|stats|vector_type|get_block_size|format_type)$',
);

export const NOT_A_SELECT = 'A query must be one SELECT. It cannot change anything, and a PIVOT needs its IN list.';

/**
 * Refuses a query that does more than select from Annals's tables, and gives the nodes that name one of those. `names`
 * are the names that a WITH around the node defines.
 */
export function check(query: string, node: Syntax, names: ReadonlySet<string> = new Set()): Syntax[] {
  const problem = problemWith(node, names);
  if (problem) throw refusal(query, node.query_location, problem);
  const tables = node.type === 'BASE_TABLE' && !names.has(folded(node.table_name!)) ? [node] : [];
  // Each name of a WITH is known only after its own query. Before that, it would mean one of DuckDB's own tables.
  let known = names;
  for (const { key, value } of node.cte_map?.map ?? []) {
    tables.push(...check(query, value, known));
    known = new Set([...known, folded(key)]);
  }
  for (const child of childrenOf(node)) {
    const recurses = node.type === 'RECURSIVE_CTE_NODE' && child === node.right;
    if (child !== node.cte_map)
      tables.push(...check(query, child, recurses ? new Set([...known, folded(node.cte_name!)]) : known));
  }
  return tables;
}

function problemWith(node: Syntax, names: ReadonlySet<string>): string | undefined {
  const { type, function_name: called } = node;
  if (typeof type === 'string' && type.endsWith('_NODE') && !QUERIES.has(type)) return NOT_A_SELECT;
  if (called !== undefined && REFUSED_FUNCTIONS.test(folded(called))) return `A query may not call ${called}.`;
  const tables = `The tables are ${Object.keys(SQL_TABLES).join(', ')}.`;
  if (type === 'SHOW_REF' && !node.query) return `${tables} DESCRIBE one of them for its columns.`;
  if (type === 'TABLE_FUNCTION' && !TABLE_FUNCTIONS.has(folded(node.function!.function_name ?? ''))) {
    return `A query may not read from ${node.function!.function_name}. ${tables}`;
  }
  if (type !== 'BASE_TABLE') return undefined;
  const name = node.qualified_name!.path!.join('.');
  const isKnown = names.has(folded(name)) || Object.hasOwn(SQL_TABLES, folded(name));
  return isKnown && node.qualified_name!.path!.length === 1 ? undefined : `There is no table ${name}. ${tables}`;
}
