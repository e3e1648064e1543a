import { randomUUID } from 'node:crypto';
import { isFields, parseJson } from '../text/index.ts';

// The Kubernetes library parses and prints JSON itself, and would round a large integer. It leaves a string alone, so
// each bigint passes through the library as a string with this random beginning.
const INTEGER_PREFIX = `${randomUUID()}:`;

/** Wraps a bigint as a string for the library, and leaves any other value alone. */
export function wrapInteger(value: unknown): unknown {
  return typeof value === 'bigint' ? `${INTEGER_PREFIX}${value}` : value;
}

/** Wraps the large integers in JSON text, so that the library can parse it without loss. */
export function wrapIntegersInJson(json: string): string {
  return /\d{16}/.test(json) ? JSON.stringify(parseJson(json), (_, value: unknown) => wrapInteger(value)) : json;
}

/** Puts the integers back into a value that came from the library. It changes the value in place. */
export function unwrapIntegers(value: unknown): unknown {
  if (typeof value === 'string' && value.startsWith(INTEGER_PREFIX)) return BigInt(value.slice(INTEGER_PREFIX.length));
  if (!Array.isArray(value) && !isFields(value)) return value;
  for (const [name, field] of Object.entries(value)) {
    const unwrapped = unwrapIntegers(field);
    if (typeof unwrapped === 'bigint') Reflect.set(value, name, unwrapped);
  }
  return value;
}
