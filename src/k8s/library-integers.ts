import { randomUUID } from 'node:crypto';
import { parseJson } from '../text/index.ts';
import { isRecord } from './objects.ts';

// The Kubernetes library parses and prints JSON itself, and would round a large integer. It leaves a string alone, so
// each bigint passes through the library as a string with this random beginning.
const DISGUISE = `${randomUUID()}:`;

/** What to hand the library in place of a value. */
export function disguise(value: unknown): unknown {
  return typeof value === 'bigint' ? `${DISGUISE}${value}` : value;
}

/** JSON text as the library may parse it. */
export function disguiseAll(json: string): string {
  return /\d{16}/.test(json) ? JSON.stringify(parseJson(json), (_, value: unknown) => disguise(value)) : json;
}

/** Puts the integers back into a value that came from the library. It changes the value in place. */
export function reveal(value: unknown): unknown {
  if (typeof value === 'string' && value.startsWith(DISGUISE)) return BigInt(value.slice(DISGUISE.length));
  if (!Array.isArray(value) && !isRecord(value)) return value;
  for (const [name, field] of Object.entries(value)) {
    const revealed = reveal(field);
    if (typeof revealed === 'bigint') Reflect.set(value, name, revealed);
  }
  return value;
}
