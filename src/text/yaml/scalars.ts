import { FAILSAFE_SCHEMA, type Schema, Type } from 'js-yaml';
import { exactNumber, LONGEST_NUMBER, toInteger } from '../numbers.ts';

// kubectl reads YAML 1.1 without its dates and base-60 numbers, and with the `0o` of 1.2. No stock schema matches that.

const NULL = /^(?:~|null|Null|NULL|)$/;
const TRUE = /^(?:y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(?:n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const NOT_FINITE = /^(?:[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$/;
const INTEGER = /^([-+]?)(0x[\da-f]+|0b[01]+|0o?[0-7]+|0|[1-9]\d*)$/i;
const DECIMAL = /^[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:e[-+]?\d+)?$/i;

/** What an unquoted `<<` becomes, followed by a number that keeps several of them in one mapping apart. */
export const MERGE_KEY = '\0merge';

type Scalar = null | boolean | number | bigint;

/** Unquoted text such as `no`, `0644` or `1.10`, which kubectl reads as a value that is printed differently. */
export class Unquoted {
  readonly text: string;
  /** What kubectl reads. NaN stands for the infinities too. */
  readonly value: Scalar;
  /** False if `value` is only the nearest number. */
  readonly isExact: boolean;
  readonly #asKey: string;

  constructor(text: string, value: Scalar, isExact: boolean, keys: Keys) {
    this.text = text;
    this.value = value;
    this.isExact = isExact;
    this.#asKey = keys === 'as-typed' ? text : String(value);
  }

  /** The parser calls `toString` on a key only if its class has a name. */
  get [Symbol.toStringTag](): string {
    return 'Unquoted';
  }

  toString(): string {
    return this.#asKey;
  }
}

/** Whether the key `on` is `on`, or `true` as it is to kubectl. */
export type Keys = 'as-typed' | 'as-kubectl';

type Reading = [value: Scalar, isExact: boolean] | undefined;

function readNumber(text: string): Reading {
  if (!/^[-+.\d]/.test(text) || text.length > LONGEST_NUMBER) return undefined;
  if (NOT_FINITE.test(text)) return [NaN, false];
  const plain = text.startsWith('.') ? text.replaceAll(/(?<=\d)_(?=\d)/g, '') : text.replaceAll('_', '');
  const [, sign, digits] = INTEGER.exec(plain) ?? [];
  if (digits) return [toInteger(BigInt(digits.replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1n : 1n)), true];
  if (!DECIMAL.test(plain) || !Number.isFinite(Number(plain))) return undefined;
  const exact = exactNumber(plain);
  return [exact ?? Number(plain), exact !== undefined];
}

const readNull = (text: string): Reading => (NULL.test(text) ? [null, true] : undefined);
const readBoolean = (text: string): Reading =>
  TRUE.test(text) || FALSE.test(text) ? [TRUE.test(text), true] : undefined;

/** JSON has no bytes, so these must be text in UTF-8. */
function readBinary(base64: string): string | undefined {
  try {
    const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    return new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return undefined;
  }
}

function scalar(tag: string, read: (text: string) => unknown): Type {
  return new Type(`tag:yaml.org,2002:${tag}`, {
    kind: 'scalar',
    resolve: (text: string | null) => read(text ?? '') !== undefined,
    construct: (text: string | null) => read(text ?? ''),
  });
}

let merges = 0;

function schemaFor(keys: Keys): Schema {
  const unquoted = (text: string): unknown => {
    const reading = readNumber(text) ?? readBoolean(text) ?? readNull(text);
    return reading && (String(reading[0]) === text ? reading[0] : new Unquoted(text, ...reading, keys));
  };
  // A tag, as in `!!bool yes`, leaves no doubt about what is meant.
  const tagged = (tag: string, read: (text: string) => Reading): Type =>
    scalar(tag, (text) => {
      const reading = read(text);
      return reading?.[1] ? reading[0] : undefined;
    });
  return FAILSAFE_SCHEMA.extend({
    implicit: [
      scalar('unquoted', unquoted),
      // Not the library's own tag, whose merging ranks keys in another order than kubectl's.
      scalar('kubectl-merge', (text) => (text === '<<' ? MERGE_KEY + merges++ : undefined)),
    ],
    explicit: [
      tagged('null', readNull),
      tagged('bool', readBoolean),
      tagged('int', readNumber),
      tagged('float', readNumber),
      scalar('timestamp', (text) => text),
      scalar('binary', readBinary),
    ],
  });
}

export const SCHEMAS: Record<Keys, Schema> = {
  'as-typed': schemaFor('as-typed'),
  'as-kubectl': schemaFor('as-kubectl'),
};
