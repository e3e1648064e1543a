import { AnnalsError } from '../../errors/index.ts';

/** A label selector as it appears in a workload's spec. */
export interface SelectorSpec {
  matchLabels?: Record<string, string>;
  matchExpressions?: { key: string; operator: string; values?: string[] }[];
}

/** Labels to select by: kubectl's syntax (`app=web,tier in (a,b)`), a map of labels, or a workload's selector. */
export type LabelSelector = string | Record<string, string> | SelectorSpec;

/** Refuses a key or a value that would be read as part of the selector's syntax. */
function word(text: string): string {
  if (/^[\w./-]*$/.test(text)) return text;
  throw new AnnalsError('INVALID', `${JSON.stringify(text)} cannot be a label's key or value.`);
}

function formatExpression(expression: NonNullable<SelectorSpec['matchExpressions']>[number]): string {
  const { key, operator, values = [] } = expression;
  if (operator === 'Exists') return word(key);
  if (operator === 'DoesNotExist') return `!${word(key)}`;
  return `${word(key)} ${word(operator).toLowerCase()} (${values.map(word).join(',')})`;
}

/** Prints a selector in kubectl's syntax. A selector that matches everything gives the empty string. */
export function formatSelector(selector: LabelSelector = ''): string {
  if (typeof selector === 'string') return selector.trim();
  const isSpec = typeof selector.matchLabels === 'object' || typeof selector.matchExpressions === 'object';
  const { matchLabels, matchExpressions } = (isSpec ? selector : { matchLabels: selector }) as SelectorSpec;
  const equalities = Object.entries(matchLabels ?? {}).map(([key, value]) => `${word(key)}=${word(value)}`);
  return [...equalities, ...(matchExpressions ?? []).map(formatExpression)].join(',');
}

/** The field selector for one object. */
export function selectName(name: string): string {
  return `metadata.name=${name.replaceAll(/[\\,=]/g, '\\$&')}`;
}
