import { AnnalsError } from '../../errors/index.ts';
import { type FieldPath, formatPath, printJson } from '../../text/index.ts';

/** JSON allows these characters as they are. To YAML they are line breaks, or not allowed at all. */
const NOT_FOR_YAML = /[\u007F-\u009F\u2028\u2029\uFEFF\uFFFE\uFFFF]/g;
/** How half of a surrogate pair is printed, and how a long integer is. Only a body with either needs a closer look. */
const SUSPECT = /\\ud[89a-f]|\d{19}/;

/** The API server would store something else for these, without a word. */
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

/** A value as JSON that means the same to a YAML parser, which is what the API server gives a server-side apply to. */
export function encodeBody(body: unknown): Buffer {
  const json = printJson(body);
  if (SUSPECT.test(json)) refuseChanged(body, []);
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return Buffer.from(json.replace(NOT_FOR_YAML, escape));
}
