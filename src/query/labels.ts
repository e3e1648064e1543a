import { AnnalsError } from '../errors/index.ts';
import { entriesOfOption, type QueryOptions, wrongShape } from './options.ts';
import type { LabelRequirement } from './tree.ts';

const LONGEST_SELECTOR = 16_384;
const TOKEN = /!=|==|[=!<>(),]|[^\s=!<>(),]+/g;
const NAME = '[A-Za-z0-9](?:[\\w.-]{0,61}[A-Za-z0-9])?';
const DNS_LABEL = '[a-z0-9](?:[a-z0-9-]*[a-z0-9])?';
const KEY = new RegExp(`^(?:(?=[^/]{1,253}/)${DNS_LABEL}(?:\\.${DNS_LABEL})*/)?${NAME}$`);
const VALUE = new RegExp(`^(?:${NAME})?$`);
const INTEGER = /^-?\d+$/;

/** Parses a label selector, given as text or as a map of labels. */
export function parseRequirements(selector: QueryOptions['labels']): LabelRequirement[] {
  if (typeof selector === 'string') return parseText(selector);
  return entriesOfOption('labels', selector).map(([key, value]) => {
    if (typeof value !== 'string') throw wrongShape('labels');
    return { type: 'in', key, negated: false, values: [value] };
  });
}

/** The syntax is that of Kubernetes: `a=b`, `a!=b`, `a in (b,c)`, `a notin (b)`, `a`, `!a`, `a>1`, `a<2`. */
function parseText(text: string): LabelRequirement[] {
  if (text.length > LONGEST_SELECTOR) {
    throw new AnnalsError('TOO_LARGE', `A label selector may have ${LONGEST_SELECTOR} characters.`);
  }
  const tokens = (text.match(TOKEN) ?? []).reverse();
  const fail = (expected: string): never => {
    const found = tokens.length > 0 ? JSON.stringify(tokens.at(-1)) : 'its end';
    throw new AnnalsError('INVALID', `The label selector ${JSON.stringify(text)} needs ${expected} at ${found}.`);
  };
  const take = (...wanted: string[]): string | undefined =>
    wanted.includes(tokens.at(-1)!) ? tokens.pop() : undefined;
  const word = (pattern: RegExp, expected: string): string =>
    pattern.test(tokens.at(-1) ?? '') ? tokens.pop()! : fail(expected);
  const value = (): string => ([undefined, ',', ')'].includes(tokens.at(-1)) ? '' : word(VALUE, 'a label value'));
  const valueSet = (): string[] => {
    if (!take('(')) fail('"("');
    const values = [value()];
    while (take(',')) values.push(value());
    return take(')') ? values : fail('")"');
  };

  const requirement = (): LabelRequirement => {
    const negated = take('!') !== undefined;
    const key = word(KEY, 'a label name');
    const operator = negated ? undefined : take('=', '==', '!=', 'in', 'notin', '>', '<');
    if (!operator) return { type: 'exists', key, negated };
    if (operator === '>' || operator === '<') {
      return { type: 'compare', key, operator, bound: Number(word(INTEGER, 'a whole number')) };
    }
    const values = operator.endsWith('in') ? valueSet() : [value()];
    return { type: 'in', key, negated: operator === '!=' || operator === 'notin', values };
  };

  const requirements = tokens.length > 0 ? [requirement()] : [];
  while (take(',')) requirements.push(requirement());
  if (tokens.length > 0) fail('an operator or a comma');
  return requirements;
}
