import { AnnalsError } from '../../errors/index.ts';
import { isFields } from '../codec/json.ts';
import type { QueryOptions, Where } from '../options.ts';
import { parseLabelSelector } from './labels.ts';

export type Predicate = (value: unknown) => boolean;

const STEP = /\.?(?:\["([^"]*)"\]|\[(\d+)\]|([^.[\]=!<>\s]+))/y;
const COMPARISON = /^\s*(==|!=|>=|<=|=|>|<)(.*)$/s;

function malformed(condition: string): AnnalsError {
  return new AnnalsError(
    'INVALID',
    `${JSON.stringify(condition)} is not a condition. Write FIELD=VALUE, with != > >= < <=, or FIELD or !FIELD, ` +
      'as in status.phase=Running or metadata.labels["app.kubernetes.io/name"]=web.',
  );
}

/** Splits off the field that `text` starts with. */
function parseField(text: string): { steps: string[]; rest: string } {
  const steps: string[] = [];
  let end = 0;
  STEP.lastIndex = 0;
  for (let match; (match = STEP.exec(text)); end = STEP.lastIndex) steps.push(match[1] ?? match[2] ?? match[3]!);
  if (steps.length === 0) throw malformed(text);
  return { steps, rest: text.slice(end) };
}

/** The values at a field. A list on the way stands for each of its items, unless the step is an index. */
function valuesAt(value: unknown, steps: readonly string[]): unknown[] {
  let found = [value];
  for (const step of steps) {
    found = found
      .flatMap((item) => (Array.isArray(item) && !/^\d+$/.test(step) ? (item as unknown[]) : [item]))
      .filter((item) => typeof item === 'object' && item !== null && Object.hasOwn(item, step))
      .map((item) => (item as Record<string, unknown>)[step]);
  }
  return found;
}

/** Negative, zero or positive as `found` sorts against the typed operand; NaN if they cannot be compared. */
function compare(found: unknown, operand: string): number {
  if (typeof found === 'number') return operand === '' ? NaN : found - Number(operand);
  if (typeof found === 'string') return found === operand ? 0 : found < operand ? -1 : 1;
  return JSON.stringify(found) === operand ? 0 : NaN;
}

const ORDERS: Record<string, (order: number) => boolean> = {
  '>': (order) => order > 0,
  '>=': (order) => order >= 0,
  '<': (order) => order < 0,
  '<=': (order) => order <= 0,
};

function parseCondition(condition: string): Predicate {
  const text = condition.trim();
  const negated = text.startsWith('!');
  const { steps, rest } = parseField(negated ? text.slice(1) : text);
  if (rest === '') return (value) => valuesAt(value, steps).length > 0 !== negated;
  const [, operator, typed] = COMPARISON.exec(rest) ?? [];
  if (negated || operator === undefined || typed === undefined) throw malformed(condition);
  const operand = typed.trim().replace(/^"(.*)"$/s, '$1');
  const holds = ORDERS[operator] ?? ((order: number): boolean => order === 0);
  return (value) =>
    valuesAt(value, steps)
      .flat()
      .some((found) => holds(compare(found, operand))) !==
    (operator === '!=');
}

function wherePredicates(where: Where): Predicate[] {
  if (typeof where === 'function') return [where];
  if (typeof where === 'string' || Array.isArray(where)) return [where as string | string[]].flat().map(parseCondition);
  return Object.entries(where).map(([field, wanted]) => {
    const { steps, rest } = parseField(field);
    if (rest !== '') throw malformed(field);
    return (value) => valuesAt(value, steps).flat().includes(wanted);
  });
}

function labelPredicate(selector: NonNullable<QueryOptions['labels']>): Predicate {
  const matches =
    typeof selector === 'string'
      ? parseLabelSelector(selector)
      : (labels: Record<string, unknown>): boolean =>
          Object.entries(selector).every(([name, text]) => labels[name] === text);
  return (value) => {
    const labels = isFields(value) && ((isFields(value.metadata) && value.metadata.labels) || value.labels);
    return matches(isFields(labels) ? labels : {});
  };
}

/** One test for all of a query's conditions. Undefined when it has none. */
export function compileQuery({ labels, where }: QueryOptions<never>): Predicate | undefined {
  const predicates = [...(labels ? [labelPredicate(labels)] : []), ...(where ? wherePredicates(where as Where) : [])];
  return predicates.length === 0 ? undefined : (value) => predicates.every((holds) => holds(value));
}
