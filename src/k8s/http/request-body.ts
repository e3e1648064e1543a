import { AnnalsError } from '../../errors/index.ts';
import { type FieldPath, formatPath, printJson } from '../../text/index.ts';

/** JSON allows these characters as they are. To YAML they are line breaks, or not allowed at all. */
const NOT_FOR_YAML = /[\u007F-\u009F\u2028\u2029\uFEFF\uFFFE\uFFFF]/g;
/** Matches the JSON for half of a surrogate pair, or for a long integer. Only such a body needs a closer look. */
const SUSPECT = /\\ud[89a-f]|\d{19}/;

/** Refuses values that the API server would silently store as something else. */
function refuseChanged(value: unknown, path: FieldPath): void {
  const refuse = (why: string): never => {
    throw new AnnalsError('INVALID', `Kubernetes cannot store ${formatPath(path) || 'this value'} as it is: ${why}.`);
  };
  if (typeof value === 'bigint' && BigInt.asIntN(64, value) !== value) {
    refuse('the integer needs more than 64 bits. Write it as text');
  }
  if ([value, path.at(-1)].some((text) => typeof text === 'string' && /\p{Cs}/u.test(text))) {
    refuse('the text has half of a surrogate pair, which is no character. Check where the text was cut');
  }
  if (typeof value !== 'object' || value === null) return;
  for (const [name, field] of Object.entries(value)) {
    refuseChanged(field, [...path, Array.isArray(value) ? Number(name) : name]);
  }
}

/** Prints JSON that means the same to a YAML parser, because the API server parses a server-side apply as YAML. */
export function encodeBody(body: unknown): Buffer {
  const json = printJson(body);
  if (SUSPECT.test(json)) refuseChanged(body, []);
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return Buffer.from(json.replace(NOT_FOR_YAML, escape));
}
