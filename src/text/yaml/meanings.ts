import type { FieldPath } from '../field-path.ts';
import { INEXACT } from '../numbers.ts';
import { admits, type JsonSchema } from './admits.ts';
import type { Interpret, Refuse } from './expand.ts';
import { type Keys, Unquoted } from './scalars.ts';

/** How the unquoted keys and values of a file are read. */
export interface Meaning {
  keys: Keys;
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

/** For kubectl's own settings, of which nothing is stored. Whatever kubectl accepts is accepted. */
export const AS_KUBECONFIG: Meaning = {
  keys: 'as-kubectl',
  interpret: (scalar) => (scalar instanceof Unquoted ? scalar.value : scalar),
  allowsRepeatedKeys: true,
};

/** For manifests. They mean what they mean to kubectl, except that a number which it would round is refused. */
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

/** What YAML 1.1 and 1.2 both read as the same boolean or number. A zero in front may as well begin a postcode. */
const UNAMBIGUOUS = /^(?:true|false|[-+]?(?:0x[\da-f]+|0o[0-7]+|(?!0\d)[\d.]+(?:e[-+]?\d+)?|\.inf)|\.nan)$/i;
/** Digits that are one number in base 8, as YAML 1.1 reads them, and another in base 10. */
const OCTAL = /^[-+]?0[0_]*[1-7]_*[0-7][0-7_]*$/;

/**
 * For users' own records. A key is the text typed. A value such as `NO` or `01234` is text if the schema takes only
 * text in its place, and a boolean or number if it takes only that. Otherwise it is refused.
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
