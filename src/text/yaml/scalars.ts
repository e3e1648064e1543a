import { FAILSAFE_SCHEMA, type Schema, Type } from 'js-yaml';
import { exactNumber, LONGEST_NUMBER, toInteger } from '../numbers.ts';

// kubectl reads YAML 1.1 without its dates and base-60 numbers, and with the `0o` of 1.2. No stock schema matches that.

const NULL = /^(?:~|null|Null|NULL|)$/;
const TRUE = /^(?:y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(?:n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const NOT_FINITE = /^(?:[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$/;
const INTEGER = /^([-+]?)(0x[\da-f]+|0b[01]+|0o?[0-7]+|0|[1-9]\d*)$/i;
const DECIMAL = /^[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:e[-+]?\d+)?$/i;

/** An unquoted `<<` becomes this key plus a serial number, so that one mapping can hold several merges. */
export const MERGE_KEY = '\0merge';

type Scalar = null | boolean | number | bigint;

/** Unquoted text such as `no`, `0644` or `1.10`, which kubectl reads as a value that is printed differently. */
export class Unquoted {
  readonly text: string;
  /** The value that kubectl reads. NaN stands for the infinities too. */
  readonly value: Scalar;
  /** False if `value` is only the nearest number. */
  readonly isExact: boolean;
  readonly #asKey: string;

  constructor(text: string, value: Scalar, isExact: boolean, keys: KeyStyle) {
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
export type KeyStyle = 'as-typed' | 'as-kubectl';

type Parsed = [value: Scalar, isExact: boolean] | undefined;

function readNumber(text: string): Parsed {
  if (!/^[-+.\d]/.test(text) || text.length > LONGEST_NUMBER) return undefined;
  if (NOT_FINITE.test(text)) return [NaN, false];
  const plain = text.startsWith('.') ? text.replaceAll(/(?<=\d)_(?=\d)/g, '') : text.replaceAll('_', '');
  const [, sign, digits] = INTEGER.exec(plain) ?? [];
  if (digits) return [toInteger(BigInt(digits.replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1n : 1n)), true];
  if (!DECIMAL.test(plain) || !Number.isFinite(Number(plain))) return undefined;
  const exact = exactNumber(plain);
  return [exact ?? Number(plain), exact !== undefined];
}

const readNull = (text: string): Parsed => (NULL.test(text) ? [null, true] : undefined);
const readBoolean = (text: string): Parsed =>
  TRUE.test(text) || FALSE.test(text) ? [TRUE.test(text), true] : undefined;

/** Decodes a `!!binary` value. JSON has no type for bytes, so the bytes must be UTF-8 text. */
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

function schemaFor(keys: KeyStyle): Schema {
  const unquoted = (text: string): unknown => {
    const parsed = readNumber(text) ?? readBoolean(text) ?? readNull(text);
    return parsed && (String(parsed[0]) === text ? parsed[0] : new Unquoted(text, ...parsed, keys));
  };
  // A tag, as in `!!bool yes`, leaves no doubt about what is meant.
  const tagged = (tag: string, read: (text: string) => Parsed): Type =>
    scalar(tag, (text) => {
      const parsed = read(text);
      return parsed?.[1] ? parsed[0] : undefined;
    });
  return FAILSAFE_SCHEMA.extend({
    implicit: [
      scalar('unquoted', unquoted),
      // The library's own merge tag is not used, because it ranks keys in another order than kubectl does.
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

export const SCHEMAS: Record<KeyStyle, Schema> = {
  'as-typed': schemaFor('as-typed'),
  'as-kubectl': schemaFor('as-kubectl'),
};
