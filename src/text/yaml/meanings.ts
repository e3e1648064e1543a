import type { FieldPath } from '../field-path.ts';
import { INEXACT } from '../numbers.ts';
import { admits, type JsonSchema } from './admits.ts';
import type { Interpret, Refuse } from './expand.ts';
import { type KeyStyle, Unquoted } from './scalars.ts';

/** How the unquoted keys and values of a file are read. */
export interface Meaning {
  keys: KeyStyle;
  interpret: Interpret;
  /** Whether the last of several equal keys wins, as it does for kubectl. By default a repeated key is refused. */
  allowsRepeatedKeys?: boolean;
}

function exactValue(scalar: Parameters<Interpret>[0], path: FieldPath, refuse: Refuse): unknown {
  if (!(scalar instanceof Unquoted)) return scalar;
  if (Number.isNaN(scalar.value)) refuse(path, 'JSON has no infinity or NaN. If this is text, put it in quotes.');
  return scalar.isExact ? scalar.value : refuse(path, INEXACT);
}

/** The API server keeps these bounds of a CRD's schema as floats, and CRDs spell "no bound" as the largest integer. */
function isSchemaBound(path: FieldPath): boolean {
  return (path.at(-1) === 'minimum' || path.at(-1) === 'maximum') && path.includes('openAPIV3Schema');
}

/** How a kubeconfig is read. Nothing of it is stored, so whatever kubectl accepts is accepted. */
export const AS_KUBECONFIG: Meaning = {
  keys: 'as-kubectl',
  interpret: (scalar) => (scalar instanceof Unquoted ? scalar.value : scalar),
  allowsRepeatedKeys: true,
};

/** How manifests are read: as kubectl reads them, except that a number which kubectl would round is refused. */
export const AS_MANIFEST: Meaning = {
  keys: 'as-kubectl',
  interpret(scalar, path, refuse) {
    const value = scalar instanceof Unquoted ? scalar.value : scalar;
    if (typeof value === 'boolean') return value;
    if (isSchemaBound(path) && !Number.isNaN(value)) return Number(value);
    if (typeof value === 'bigint' && BigInt.asIntN(64, value) !== value) {
      refuse(path, 'Kubernetes would round this integer, which needs more than 64 bits. Put it in quotes.');
    }
    return exactValue(scalar, path, refuse);
  },
};

/** Text that YAML 1.1 and 1.2 read as the same boolean or number. A leading zero is out: it may be a postcode. */
const UNAMBIGUOUS = /^(?:true|false|[-+]?(?:0x[\da-f]+|0o[0-7]+|(?!0\d)[\d.]+(?:e[-+]?\d+)?|\.inf)|\.nan)$/i;
/** Digits that are one number in base 8, as YAML 1.1 reads them, and another in base 10. */
const OCTAL = /^[-+]?0[0_]*[1-7]_*[0-7][0-7_]*$/;

/**
 * How users' own records are read. A key stays as it was typed. A value such as `NO` or `01234` is text if the schema
 * allows only text there, and a boolean or a number if the schema allows only that. Otherwise the value is refused.
 */
export function asRecord(schema: JsonSchema): Meaning {
  const interpret: Interpret = (scalar, path, refuse) => {
    const { text, value } = scalar instanceof Unquoted ? scalar : { text: String(scalar), value: scalar };
    const [takesText, takesValue] = [admits(schema, path, text), admits(schema, path, value)];
    if (takesText && !takesValue) return text;
    if (OCTAL.test(text)) {
      refuse(path, 'This is ambiguous. Put text in quotes. Write a number without its leading zero, or octal with 0o.');
    }
    if (!takesText || UNAMBIGUOUS.test(text)) return exactValue(scalar, path, refuse);
    const plainly = typeof value === 'boolean' ? `write ${value}` : 'write the number with digits alone';
    return refuse(
      path,
      `This is ambiguous: it may be text or a ${typeof value === 'boolean' ? 'boolean' : 'number'}. Put it in quotes, or ${plainly}.`,
    );
  };
  return { keys: 'as-typed', interpret };
}
