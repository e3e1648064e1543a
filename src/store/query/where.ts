import { AnnalsError } from '../../errors/index.ts';
import { compareNumbers } from '../../text/index.ts';
import { isFields } from '../codec/json.ts';
import type { QueryOptions, Where } from '../options.ts';
import { comparisonWith, isNumber, type Operand } from './comparison.ts';
import { parseLabelSelector } from './labels.ts';

export type Predicate = (value: unknown) => boolean;

const LONGEST_CONDITION = 16_384;
const STEP = /\.?(?:\["([^"]*)"\]|\['([^']*)'\]|\[(\d+)\]|([^.[\]=!<>,\s]+))/y;
/** An operator, and an operand that is quoted or else ends at a comma. One that starts like an operator is a typo. */
const COMPARISON = /^\s*(==|!=|>=|<=|=|>|<)\s*(?:"([^"]*)"|'([^']*)'|([^,=<>~"'\s][^,]*)?)/;

function malformed(condition: string): AnnalsError {
  return new AnnalsError(
    'INVALID',
    `${JSON.stringify(condition)} is not a condition. Write FIELD=VALUE, with != > >= < <=, or FIELD or !FIELD, ` +
      'as in status.phase=Running or metadata.labels["app.kubernetes.io/name"]=web. Quote a value that holds a comma.',
  );
}

/** Splits off the field that `text` starts with. */
function parseField(text: string): { steps: string[]; rest: string } {
  const steps: string[] = [];
  let end = 0;
  STEP.lastIndex = 0;
  for (let match; (match = STEP.exec(text)); end = STEP.lastIndex)
    steps.push(match[1] ?? match[2] ?? match[3] ?? match[4]!);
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

function comparison(steps: readonly string[], operator: string, operand: Operand): Predicate {
  const holds = comparisonWith(operator, operand);
  const anyHolds: Predicate = (value) => valuesAt(value, steps).flat().some(holds);
  return operator === '!=' ? (value) => !anyHolds(value) : anyHolds;
}

/** Conditions with commas between them, as in a Kubernetes field selector. */
function parseConditions(text: string): Predicate[] {
  if (typeof text !== 'string') throw misshapen('where');
  if (text.length > LONGEST_CONDITION) {
    throw new AnnalsError('TOO_LARGE', `A condition may have ${LONGEST_CONDITION} characters.`);
  }
  const predicates: Predicate[] = [];
  for (let left = text.trim(); ; left = left.slice(1).trim()) {
    const negated = left.startsWith('!');
    const { steps, rest } = parseField(negated ? left.slice(1) : left);
    const [whole = '', operator, doubleQuoted, singleQuoted, bare = ''] = (!negated && COMPARISON.exec(rest)) || [];
    left = rest.slice(whole.length).trim();
    if (steps.length === 0 || !(left === '' || left.startsWith(','))) throw malformed(text);
    const quoted = doubleQuoted ?? singleQuoted;
    const operand = { text: quoted ?? bare.trim(), quoted: quoted !== undefined };
    if (operator) predicates.push(comparison(steps, operator, operand));
    else predicates.push((value) => valuesAt(value, steps).length > 0 !== negated);
    if (left === '') return predicates;
  }
}

/** A query that is misread as matching everything would make `deleteAll` delete everything. */
function misshapen(option: 'where' | 'labels'): AnnalsError {
  const shapes = {
    where: "text such as 'spec.replicas=2', a list of such, { 'spec.replicas': 2 }, or a function that is not async",
    labels: "a selector such as 'app=web', or { app: 'web' }",
  };
  return new AnnalsError('INVALID', `${option} must be ${shapes[option]}.`);
}

function wherePredicates(where: Where): Predicate[] {
  if (typeof where === 'string' || Array.isArray(where))
    return [where as string | string[]].flat().flatMap(parseConditions);
  if (typeof where === 'function') {
    const checked: Predicate = (value) => {
      const verdict: unknown = where(value);
      if (verdict instanceof Promise) throw misshapen('where');
      return Boolean(verdict);
    };
    return [checked];
  }
  if (!isPlain(where)) throw misshapen('where');
  return Object.entries(where).map(([field, wanted]) => {
    const { steps, rest } = parseField(field);
    if (steps.length === 0 || rest !== '') throw malformed(field);
    if (wanted !== null && !['string', 'number', 'bigint', 'boolean'].includes(typeof wanted)) throw misshapen('where');
    const isWanted = (found: unknown): boolean =>
      isNumber(found) && isNumber(wanted) ? compareNumbers(found, wanted) === 0 : found === wanted;
    return (value) => valuesAt(value, steps).flat().some(isWanted);
  });
}

function isPlain(value: unknown): boolean {
  return Object.prototype.toString.call(value) === '[object Object]';
}

function labelPredicate(selector: NonNullable<QueryOptions['labels']>): Predicate {
  const isMap = isPlain(selector) && Object.values(selector).every((text) => typeof text === 'string');
  if (typeof selector !== 'string' && !isMap) throw misshapen('labels');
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
