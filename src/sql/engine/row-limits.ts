import type { RowLimits } from '../protocol.ts';
import { folded, nodesIn, type Syntax } from './syntax.ts';

// Finds which rows a WHERE clause surely rejects, so that they need not be read. What is not understood limits nothing.

const LISTS = { cluster: 'clusters', kind: 'kinds', namespace: 'namespaces' } as const;
const LIST_NAMES = Object.values(LISTS);
/** DuckDB parses these like columns. */
const CLOCKS = new Set(['current_date', 'current_timestamp', 'localtimestamp']);

/** How a WHERE clause is read for one table. */
export interface ConditionReader {
  /** The table's column that an expression is, if it is one whose limits are wanted. */
  columnOf(expression: Syntax): string | undefined;
  /** The time that an expression without columns stands for, in milliseconds. */
  timeOf(expression: Syntax): Promise<number | undefined>;
}

/** The limits that rows meet if they meet either of two. */
export function either(a: RowLimits, b: RowLimits): RowLimits {
  const limits: RowLimits = {};
  for (const name of LIST_NAMES) if (a[name] && b[name]) limits[name] = [...new Set([...a[name], ...b[name]])].sort();
  if (a.from !== undefined && b.from !== undefined) limits.from = Math.min(a.from, b.from);
  if (a.to !== undefined && b.to !== undefined) limits.to = Math.max(a.to, b.to);
  return limits;
}

function both(a: RowLimits, b: RowLimits): RowLimits {
  const limits: RowLimits = { ...a, ...b };
  for (const name of LIST_NAMES) if (a[name] && b[name]) limits[name] = a[name].filter((one) => b[name]!.includes(one));
  if (a.from !== undefined && b.from !== undefined) limits.from = Math.max(a.from, b.from);
  if (a.to !== undefined && b.to !== undefined) limits.to = Math.min(a.to, b.to);
  return limits;
}

export async function limitsOf(condition: Syntax, reader: ConditionReader): Promise<RowLimits> {
  const { type = '', children = [], left, right } = condition;
  if (type === 'CONJUNCTION_AND' || type === 'CONJUNCTION_OR') {
    const parts: RowLimits[] = [];
    for (const child of children) parts.push(await limitsOf(child, reader));
    return parts.reduce(type === 'CONJUNCTION_AND' ? both : either);
  }
  if (type === 'COMPARE_IN') return among(children[0]!, children.slice(1), reader);
  if (type === 'COMPARE_EQUAL') return both(among(left!, [right!], reader), among(right!, [left!], reader));
  if (type === 'COMPARE_BETWEEN') {
    const { input, lower, upper } = condition;
    return both(await inOrder(lower!, input!, reader), await inOrder(input!, upper!, reader));
  }
  if (type.startsWith('COMPARE_LESSTHAN')) return inOrder(left!, right!, reader);
  if (type.startsWith('COMPARE_GREATERTHAN')) return inOrder(right!, left!, reader);
  return {};
}

/** The limits of `column IN (values)`. */
function among(column: Syntax, values: readonly Syntax[], reader: ConditionReader): RowLimits {
  const list = LISTS[reader.columnOf(column) as keyof typeof LISTS] as (typeof LIST_NAMES)[number] | undefined;
  if (!list || !values.every(({ literal }) => literal?.kind === 'STRING')) return {};
  return { [list]: [...new Set(values.map(({ literal }) => literal!.text))].sort() };
}

/** The limits of `earlier <= later`. */
async function inOrder(earlier: Syntax, later: Syntax, reader: ConditionReader): Promise<RowLimits> {
  for (const [end, column, other] of [
    ['from', later, earlier],
    ['to', earlier, later],
  ] as const) {
    const time = reader.columnOf(column) === 'time' && isConstant(other) ? await reader.timeOf(other) : undefined;
    if (time !== undefined) return { [end]: time };
  }
  return {};
}

function isConstant(expression: Syntax): boolean {
  return nodesIn(expression).every((node) => {
    if (node.class === 'COLUMN_REF') return CLOCKS.has(folded(node.column_names!.join('.')));
    return node.class !== 'SUBQUERY' && !/random|uuid/i.test(node.function_name ?? '');
  });
}
