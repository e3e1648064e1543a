import { AnnalsError, messageOf } from '../../../errors/index.ts';
import { isFields, LONGEST_NUMBER, printJson, readJson } from '../../../text/index.ts';
import { limits } from '../limits.ts';

type Fields = Record<string, unknown>;

interface Flaw {
  what: string;
  /** From the root down to the flaw. */
  trail: (string | number)[];
}

const [TOO_DEEP, TOO_LONG] = ['too deep', 'too long'];

/** A lower bound on the size of the JSON so far. It stops the walk of a huge value, or one that repeats its parts. */
interface SizeSoFar {
  bytes: number;
}

function findFlaw(value: unknown, depth: number, walk: SizeSoFar): Flaw | undefined {
  walk.bytes += typeof value === 'string' ? value.length + 2 : 1;
  if (walk.bytes > limits.valueBytes) return { what: TOO_LONG, trail: [] };
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return undefined;
  if (typeof value === 'number') return Number.isFinite(value) ? undefined : { what: String(value), trail: [] };
  if (typeof value === 'bigint') {
    return String(value).length <= LONGEST_NUMBER
      ? undefined
      : { what: `an integer of over ${LONGEST_NUMBER} digits`, trail: [] };
  }
  if (typeof value !== 'object') return { what: value === undefined ? 'undefined' : `a ${typeof value}`, trail: [] };
  if (depth > limits.depth) return { what: TOO_DEEP, trail: [] };
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      const flaw = findFlaw(value[index], depth + 1, walk);
      if (flaw) return within(index, flaw);
    }
    return undefined;
  }
  if (!isPlain(value)) return { what: `an instance of ${value.constructor?.name}`, trail: [] };
  for (const name in value) {
    const field = (value as Fields)[name];
    if (field === undefined) continue;
    walk.bytes += name.length;
    // Most fields are text, so they are counted here without a call.
    if (typeof field === 'string') walk.bytes += field.length + 2;
    else {
      const flaw = findFlaw(field, depth + 1, walk);
      if (flaw) return within(name, flaw);
    }
  }
  return walk.bytes > limits.valueBytes ? { what: TOO_LONG, trail: [] } : undefined;
}

function within(step: string | number, flaw: Flaw): Flaw {
  flaw.trail.unshift(step);
  return flaw;
}

/** An object literal's own `toJSON` needs no check here: the walk refuses it, as it does any function. */
function isPlain(value: object): boolean {
  if (Object.getPrototypeOf(value) === Object.prototype) return true;
  return toString.call(value) === '[object Object]' && typeof (value as Fields).toJSON !== 'function';
}

/** A cycle shows as a value that is too deep or too long, with an object twice on the way there. */
function asCycle(root: unknown, { trail }: Flaw): Flaw | undefined {
  const passed = new Set([root]);
  let value = root;
  for (const [index, step] of trail.entries()) {
    value = (value as Fields)[step];
    if (passed.has(value)) return { what: 'a cycle', trail: trail.slice(0, index + 1) };
    passed.add(value);
  }
  return undefined;
}

// oxlint-disable-next-line typescript/unbound-method -- always called with an explicit receiver
const { toString } = Object.prototype;

export function tooLong(path: string): AnnalsError {
  const limit = `${limits.valueBytes} bytes of JSON`;
  return new AnnalsError('TOO_LARGE', `The value for ${path} has more than ${limit}. Split it over several records.`);
}

/** Refuses a value that JSON would change or fail on. A field set to `undefined` counts as left out. */
export function checkJson(value: unknown, path: string): void {
  const found = findFlaw(value, 1, { bytes: 0 });
  if (!found) return;
  const flaw = asCycle(value, found) ?? found;
  if (flaw.what === TOO_LONG) throw tooLong(path);
  if (flaw.what === TOO_DEEP) {
    throw new AnnalsError('TOO_LARGE', `The value for ${path} is nested more than ${limits.depth} levels deep.`);
  }
  const where = ['value', ...flaw.trail].join('.');
  throw new AnnalsError('INVALID', `Cannot store ${path}: ${where} is ${flaw.what}, which JSON cannot hold.`);
}

/** Refuses JSON that was put into etcd by other means, if reading it would round a number or drop a repeated key. */
export function checkOutsideEdit(bytes: Buffer): void {
  try {
    readJson(bytes.toString(), 'value');
  } catch (error) {
    const cause = messageOf(error).replace(/\.$/, '');
    throw new AnnalsError('INVALID', `it was written outside Annals, and reading it would change it. ${cause}`);
  }
}

export function deepFreeze<T>(value: T): T {
  if (typeof value !== 'object' || value === null) return value;
  // An outside edit may be nested deeper than the call stack allows.
  const pending: object[] = [value];
  for (let next; (next = pending.pop());) {
    for (const field of Object.values(Object.freeze(next))) {
      if (typeof field === 'object' && field !== null) pending.push(field as object);
    }
  }
  return value;
}

/** Puts back into `next` the fields of `stored` that the schema dropped when it made `known`. */
export function keepUnknown(stored: unknown, known: unknown, next: unknown): unknown {
  if (Array.isArray(stored) && Array.isArray(known) && Array.isArray(next)) {
    const origins = matchItems(known, next);
    return next.map((item, index) => keepUnknown(stored[origins[index]!], known[origins[index]!], item));
  }
  if (!isFields(stored) || !isFields(known) || !isFields(next)) return next;
  const own = (fields: Fields, name: string): unknown => (Object.hasOwn(fields, name) ? fields[name] : undefined);
  return Object.fromEntries([
    ...Object.entries(stored).filter(([name]) => !Object.hasOwn(known, name)),
    ...Object.entries(next).map(([name, field]) => [name, keepUnknown(own(stored, name), own(known, name), field)]),
  ]);
}

/**
 * For each item of `next`, finds the index in `known` that the item came from, or -1. It tries an equal item first,
 * then an item with the same `name` or `id`, and then, if the list's length is unchanged, the item in the same place.
 */
function matchItems(known: unknown[], next: unknown[]): number[] {
  const origins = next.map(() => -1);
  const free = new Set(known.keys());
  const label = (item: unknown): unknown => (isFields(item) ? (item.id ?? item.name) : undefined);
  const identities: ((item: unknown, index: number) => unknown)[] = [
    (item) => printJson(item),
    label,
    (item, index) => (known.length === next.length && label(item) === undefined ? index : undefined),
  ];
  for (const identify of identities) {
    const candidates = new Map<unknown, number[]>();
    for (const index of [...free].reverse()) {
      const identity = identify(known[index], index);
      if (identity !== undefined && !candidates.get(identity)?.push(index)) candidates.set(identity, [index]);
    }
    next.forEach((item, index) => {
      if (origins[index] === -1) origins[index] = candidates.get(identify(item, index))?.pop() ?? -1;
      free.delete(origins[index]!);
    });
  }
  return origins;
}
