import { dump, FAILSAFE_SCHEMA, Type } from 'js-yaml';
import { copyJson } from '../json.ts';

/** Words that some YAML reader takes for a boolean, a null, a merge or a number. */
const WORD = /^(?:y|n|yes|no|on|off|true|false|null|~|<<|=|[-+]?\.(?:inf|nan))$/i;
/** Covers the numbers, dates and times of YAML 1.1, of 1.2 and of kubectl, which ignores `_` anywhere in a number. */
const NUMERAL =
  /^(?!_)[-+_]*(?:[\d.][\d_.:]*(?:e[-+_]*[\d_]+)?|e[-+]?\d+|0_*[box][-+\da-f_]*|\d{4}-\d\d?-\d\d?(?:[t\s].*)?)$/i;
/** No reader takes an address or a version with two dots for a number. */
const DOTTED = /^\d+\.\d+\.[\d.:]+$/;

const LAYOUT = { lineWidth: -1, noRefs: true, noArrayIndent: true, noCompatMode: true };
const ALWAYS_QUOTED = { forceQuotes: true, quotingType: '"' } as const;

const schema = FAILSAFE_SCHEMA.extend({
  implicit: [
    new Type('!unquoted', {
      kind: 'scalar',
      // The library puts quotes around each string for which this is true.
      resolve: (text: string) => WORD.test(text) || (NUMERAL.test(text) && !DOTTED.test(text)),
      predicate: (value: unknown) => value === null || ['boolean', 'number', 'bigint'].includes(typeof value),
      // YAML 1.1 reads `1e+21` as text, and `1.0e+21` as a number.
      represent: (value: unknown) => String(value).replace(/^(-?\d)e/, '$1.0e'),
    }),
  ],
});

/** Prints YAML that kubectl and readers of YAML 1.1 and 1.2 all read as the value's JSON. Lines are never folded. */
export function printYaml(value: unknown): string {
  if (value === undefined) return '';
  // Readers disagree on how far a block of text is indented when it is the whole document and begins with a space.
  const quoting = typeof value === 'string' && /^\s/.test(value) ? ALWAYS_QUOTED : {};
  return dump(copyJson(value), { ...LAYOUT, ...quoting, schema });
}
