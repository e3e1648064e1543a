/** A node of the syntax tree that DuckDB's `json_serialize_sql` gives. These are the fields that Annals reads. */
export interface Syntax {
  /** An expression has a class, such as `COLUMN_REF`. A query or a table has only a type. */
  class?: string;
  type?: string;
  query_location?: number;
  alias?: string;
  sample?: unknown;

  cte_map?: { map: { key: string; value: Syntax }[] };
  cte_name?: string;
  from_table?: Syntax;
  where_clause?: Syntax | null;
  select_list?: Syntax[];
  orders?: { expression: Syntax }[];

  table_name?: string;
  qualified_name?: { path?: string[] };
  column_name_alias?: string[];
  function?: Syntax;
  query?: Syntax | null;
  show_type?: string;
  join_type?: string;
  ref_type?: string;
  using_columns?: string[];

  function_name?: string;
  column_names?: string[];
  relation_name?: string;
  expr?: Syntax | null;
  literal?: { kind: string; text: string };
  children?: Syntax[];
  child?: Syntax;
  left?: Syntax;
  right?: Syntax;
  input?: Syntax;
  lower?: Syntax;
  upper?: Syntax;
}

/** The nodes directly inside a node. */
export function childrenOf(node: Syntax): Syntax[] {
  return Object.values(node)
    .flat()
    .filter((child): child is Syntax => typeof child === 'object' && child !== null);
}

/** A node and all nodes inside it, except those inside a node at which `stopsAt` says so. */
export function nodesIn(root: Syntax, stopsAt: (node: Syntax) => boolean = () => false): Syntax[] {
  const nodes = [root];
  for (const node of nodes) if (!stopsAt(node)) for (const child of childrenOf(node)) nodes.push(child);
  return nodes;
}

/** DuckDB ignores the case of names, but only that of ASCII letters. */
export function folded(name: string): string {
  return name.replaceAll(/[A-Z]/g, (letter) => letter.toLowerCase());
}
