import { limits } from '../../store/index.ts';
import { InputError, readJson } from '../../text/index.ts';
import { asRecord, type JsonSchema, parseDocuments } from '../../text/yaml/index.ts';

/** Leaves room for indentation, comments and UTF-16 around the largest value. */
export const MAX_VALUE_FILE_BYTES = 16 * 2 ** 20;

/** As JSON, each list or object takes at least two bytes, and nearly all need a comma too. */
const BOUNDS = { maxCollections: Math.floor(limits.valueBytes / 3) };

/**
 * Whether a file is meant as JSON. JSON is read strictly, because YAML would store a mistake as something else:
 * `{a:1}` as a key without a value, and `NaN` as a string.
 */
export function isMeantAsJson(path: string, text: string): boolean {
  return /\.json$/i.test(path) || (!/\.ya?ml$/i.test(path) && /^\s*[[{]/.test(text));
}

function empty(file: string): InputError {
  return new InputError([{ file, message: 'It holds no value.' }]);
}

/** A record's value from JSON. */
export function jsonValue(text: string, file: string): unknown {
  if (text.trim() === '') throw empty(file);
  return readJson(text, file, BOUNDS);
}

/** A record's value from YAML, in which the collection's schema settles what a word such as `NO` means. */
export function yamlValue(text: string, file: string, schema: JsonSchema): unknown {
  const [document, second] = parseDocuments(text, file, { ...BOUNDS, meaning: asRecord(schema) });
  if (!document) throw empty(file);
  if (!second) return document.value;
  const message = 'A second document begins here, but a record holds one value. For Kubernetes objects, use apply.';
  throw new InputError([{ file, line: second.line, message }]);
}
