import { FAILSAFE_SCHEMA, type Schema, Type } from 'js-yaml';

// kubectl reads YAML 1.1 without its dates and base-60 numbers, and with the `0o` of 1.2. No stock schema matches that.

const NULL = /^(?:~|null|Null|NULL|)$/;
const TRUE = /^(?:y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(?:n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const NOT_FINITE = /^(?:[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$/;
const INTEGER = /^([-+]?)(0x[\da-f]+|0b[01]+|0o?[0-7]+|0|[1-9]\d*)$/i;
const DECIMAL = /^[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:e[-+]?\d+)?$/i;
const LONGEST_NUMBER = 400;

/** What an unquoted `<<` becomes, followed by a number that keeps several of them in one mapping apart. */
export const MERGE_KEY = '\0merge';

/** An integer that a number would round comes back as a bigint. */
function parseNumber(text: string): number | bigint | undefined {
  if (!/^[-+.\d]/.test(text) || text.length > LONGEST_NUMBER) return undefined;
  if (NOT_FINITE.test(text)) return NaN;
  const plain = text.startsWith('.') ? text.replaceAll(/(?<=\d)_(?=\d)/g, '') : text.replaceAll('_', '');
  const [, sign, digits] = INTEGER.exec(plain) ?? [];
  if (digits) {
    const whole = BigInt(digits.replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1n : 1n);
    return Number.isSafeInteger(Number(whole)) ? Number(whole) : whole;
  }
  return DECIMAL.test(plain) && Number.isFinite(Number(plain)) ? Number(plain) : undefined;
}

function scalar(tag: string, read: (text: string) => unknown): Type {
  return new Type(`tag:yaml.org,2002:${tag}`, {
    kind: 'scalar',
    resolve: (text: string | null) => read(text ?? '') !== undefined,
    construct: (text: string | null) => read(text ?? ''),
  });
}

let merges = 0;

/** Reads unquoted scalars as kubectl does. */
export const kubectlSchema: Schema = FAILSAFE_SCHEMA.extend({
  implicit: [
    scalar('null', (text) => (NULL.test(text) ? null : undefined)),
    scalar('bool', (text) => TRUE.test(text) || (FALSE.test(text) ? false : undefined)),
    scalar('float', parseNumber),
    // Not the library's own tag, whose merging ranks keys in another order than kubectl's.
    scalar('kubectl-merge', (text) => (text === '<<' ? MERGE_KEY + merges++ : undefined)),
  ],
  explicit: [
    scalar('int', parseNumber),
    scalar('timestamp', (text) => text),
    scalar('binary', (text) => Buffer.from(text, 'base64').toString()),
  ],
});
