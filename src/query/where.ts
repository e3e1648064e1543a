import { AnnalsError } from '../errors/index.ts';
import { entriesOfOption, type Where, wrongShape } from './options.ts';
import { parsePattern } from './pattern.ts';
import { parseQuantity } from './quantity.ts';
import type { Comparison, Condition } from './tree.ts';

const LONGEST_CONDITION = 16_384;
/** A name or an index. A `[*]` after it changes nothing, since a list stands for each of its items anyway. */
const STEP = /\.?(?:\["([^"]*)"\]|\['([^']*)'\]|\[(\d+)\]|([^.[\]=!<>,\s]+))(?:\[\*\])?/y;
/** An operator, then an operand that is quoted or ends at a comma. An operand may not start like an operator. */
const COMPARISON = /^\s*(==|=~|!~|!=|>=|<=|=|>|<)\s*(?:"([^"]*)"|'([^']*)'|([^,=<>~"'\s][^,]*)?)/;
/** Sizes as people mistype them: `512MB`, `2 GiB`, `512mi`, `1K`. */
const NEARLY_A_QUANTITY = /^([\d.]+) ?([kmgtpe])(?:i?b|i)?$/i;

/** Parses the text, list or object form of `where`. A function has no tree. */
export function parseConditions(where: Exclude<Where, Function> | undefined): Condition[] {
  if (typeof where === 'string' || Array.isArray(where)) return [where].flat().flatMap(parseText);
  return entriesOfOption('where', where).map(([name, value]) => {
    const { field, rest } = parseField(name);
    if (field.length === 0 || rest !== '') throw malformed(name);
    if (!isScalar(value)) throw wrongShape('where');
    return { type: 'equals', field, value };
  });
}

function isScalar(value: unknown): value is string | number | bigint | boolean | null {
  return value === null || ['string', 'number', 'bigint', 'boolean'].includes(typeof value);
}

function malformed(condition: string): AnnalsError {
  return new AnnalsError(
    'INVALID',
    `${JSON.stringify(condition)} is not a condition. Write FIELD=VALUE, with != > >= < <=, FIELD=~PATTERN, with !~, or FIELD or !FIELD, ` +
      'as in status.phase=Running or metadata.labels["app.kubernetes.io/name"]=web. Quote a value that holds a comma.',
  );
}

/** Splits off the field that `text` starts with. */
function parseField(text: string): { field: string[]; rest: string } {
  const field: string[] = [];
  let end = 0;
  STEP.lastIndex = 0;
  for (let match; (match = STEP.exec(text)); end = STEP.lastIndex)
    field.push(match[1] ?? match[2] ?? match[3] ?? match[4]!);
  return { field, rest: text.slice(end) };
}

/** Parses conditions with commas between them, as in a Kubernetes field selector. */
function parseText(text: unknown): Condition[] {
  if (typeof text !== 'string') throw wrongShape('where');
  if (text.length > LONGEST_CONDITION) {
    throw new AnnalsError('TOO_LARGE', `A condition may have ${LONGEST_CONDITION} characters.`);
  }
  const conditions: Condition[] = [];
  for (let left = text.trim(); ; left = left.slice(1).trim()) {
    const negated = left.startsWith('!');
    const { field, rest } = parseField(negated ? left.slice(1) : left);
    const [whole = '', operator, doubleQuoted, singleQuoted, bare = ''] = (!negated && COMPARISON.exec(rest)) || [];
    left = rest.slice(whole.length).trim();
    if (field.length === 0 || !(left === '' || left.startsWith(','))) throw malformed(text);
    if (operator) conditions.push(comparison(field, operator, doubleQuoted ?? singleQuoted, bare.trim()));
    else conditions.push({ type: 'exists', field, negated });
    if (left === '') return conditions;
  }
}

function comparison(field: string[], sign: string, quoted: string | undefined, bare: string): Condition {
  if (sign.endsWith('~')) {
    const text = quoted ?? bare;
    return { type: 'matches', field, negated: sign === '!~', text, pattern: parsePattern(text) };
  }
  const operator = (sign === '==' ? '=' : sign) as Comparison['operator'];
  const quantity = parseQuantity(bare);
  if (!quantity && operator !== '=' && operator !== '!=') refuseMistypedSize(bare);
  return { type: 'compare', field, operator, text: quoted ?? bare, quoted: quoted !== undefined, quantity };
}

/** A mistyped size would be ordered as text, and then `2Gi` would be less than `512MB`. */
function refuseMistypedSize(text: string): void {
  const [, amount, letter] = NEARLY_A_QUANTITY.exec(text) ?? [];
  if (!letter) return;
  const unit = letter.toUpperCase();
  throw new AnnalsError(
    'INVALID',
    `${text} is not a quantity. Write ${amount}${unit}i for powers of 1024, or ${amount}${unit === 'K' ? 'k' : unit} ` +
      'for powers of 1000. To compare it as text, put it in quotes.',
  );
}
