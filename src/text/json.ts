import { LONGEST_NUMBER, SHORTEST_ROUNDED, toInteger } from './numbers.ts';

// Node 20 cannot show a reviver a number's digits, and parsers written in JavaScript are several times slower than
// the built-in one. So the built-in functions do the work here, and only a value with a large integer costs more.

type DigitRun = [start: number, end: number];

const [ZERO, NINE, MINUS, BACKSLASH] = [0x30, 0x39, 0x2d, 0x5c];
/** A depth that is well within the call stack. A deeper value is assumed to hold a large integer. */
const MAX_SEARCH_DEPTH = 200;

function isDigitAt(text: string, at: number): boolean {
  const code = text.charCodeAt(at);
  return code <= NINE && code >= ZERO;
}

/** The offsets of integers that a `number` would round. Some may lie inside strings. */
function largeIntegers(text: string): DigitRun[] | undefined {
  let runs: DigitRun[] | undefined;
  // Each probe looks at the last character of the earliest possible run of digits, and so skips most of the text.
  for (let probe = SHORTEST_ROUNDED - 1; probe < text.length; probe += SHORTEST_ROUNDED) {
    if (!isDigitAt(text, probe)) continue;
    let start = probe;
    while (start > 0 && isDigitAt(text, start - 1)) start--;
    if (probe - start + 1 < SHORTEST_ROUNDED) {
      probe = start - 1;
      continue;
    }
    while (probe < text.length && isDigitAt(text, probe)) probe++;
    if (text.charCodeAt(start - 1) === MINUS) start--;
    const standsAlone = ':,[ \n\r\t'.includes(text.charAt(start - 1)) && ',]} \n\r\t'.includes(text.charAt(probe));
    if (standsAlone && probe - start <= LONGEST_NUMBER && typeof toInteger(text.slice(start, probe)) === 'bigint') {
      (runs ??= []).push([start, probe]);
    }
  }
  return runs;
}

/** The offset after the JSON string that opens at `start`, or -1 if the string never closes. */
export function endOfString(text: string, start: number): number {
  for (let quote = text.indexOf('"', start + 1); quote !== -1; quote = text.indexOf('"', quote + 1)) {
    let before = quote - 1;
    while (text.charCodeAt(before) === BACKSLASH) before--;
    if ((quote - before) % 2 === 1) return quote + 1;
  }
  return -1;
}

/** Whether a parsed value has a number beyond the safe integers. This is cheaper than searching the text. */
function mayBeRounded(value: unknown, depth: number): boolean {
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  if (typeof value !== 'object' || value === null) return false;
  if (depth > MAX_SEARCH_DEPTH) return true;
  if (Array.isArray(value)) {
    for (const item of value) if (typeof item !== 'string' && mayBeRounded(item, depth + 1)) return true;
    return false;
  }
  for (const name in value) {
    const field = (value as Record<string, unknown>)[name];
    if (typeof field !== 'string' && mayBeRounded(field, depth + 1)) return true;
  }
  return false;
}

/** Puts quotes around each of these runs of digits in valid JSON, unless the run is already inside a string. */
function quoteRuns(text: string, runs: DigitRun[]): string {
  let [quoted, copied, passed, opening] = ['', 0, 0, text.indexOf('"')];
  for (const [start, end] of runs) {
    while (opening !== -1 && opening < start) opening = text.indexOf('"', (passed = endOfString(text, opening)));
    if (start < passed) continue;
    quoted += `${text.slice(copied, start)}"${text.slice(start, end)}"`;
    copied = end;
  }
  return quoted + text.slice(copied);
}

/**
 * `JSON.parse`, except that an integer which a `number` would round becomes a `bigint`. This is for text that Annals or
 * the API server wrote. Text from people and other programs goes through `readJson`, which checks more.
 */
export function parseJson(text: string): unknown {
  const value: unknown = JSON.parse(text);
  const runs = mayBeRounded(value, 0) ? largeIntegers(text) : undefined;
  return runs ? withIntegers(value, JSON.parse(quoteRuns(text, runs))) : value;
}

/** Wherever `rounded` has a number and `quoted` has a string, that string holds the digits of a large integer. */
function withIntegers(rounded: unknown, quoted: unknown): unknown {
  type Fields = Record<string, unknown>;
  const root = { value: rounded };
  // A value may be nested deeper than the call stack allows.
  const pending: [Fields, Fields][] = [[root, { value: quoted }]];
  for (let pair; (pair = pending.pop());) {
    const [target, source] = pair;
    for (const name of Object.keys(target)) {
      const [field, twin] = [target[name], source[name]];
      if (typeof field === 'number' && typeof twin === 'string') target[name] = BigInt(twin);
      else if (typeof field === 'object' && field !== null) pending.push([field as Fields, twin as Fields]);
    }
  }
  return root.value;
}

/** `JSON.stringify`, except that a `bigint` is printed as its digits. */
export function printJson(value: unknown, indent?: number): string {
  // Some programs give BigInt a `toJSON`, which would turn the integer into a string or round it.
  if ('toJSON' in BigInt.prototype) return printWithIntegers(value, indent);
  try {
    return JSON.stringify(value, undefined, indent);
  } catch {
    // If a bigint was not the cause, this throws the same error again.
    return printWithIntegers(value, indent);
  }
}

/** Marks the strings that stand in for integers while a value is printed. It is random, so that no value holds it. */
let marker: string | undefined;

function printWithIntegers(value: unknown, indent?: number): string {
  marker ??= `${crypto.getRandomValues(new Uint32Array(4)).join('x')}x`;
  function mark(this: Record<string, unknown>, name: string, field: unknown): unknown {
    const original = this[name];
    return typeof original === 'bigint' ? `${marker}${original}` : field;
  }
  return JSON.stringify(value, mark, indent)?.replaceAll(new RegExp(`"${marker}(-?\\d+)"`, 'g'), '$1');
}

/** A copy of a value as JSON gives it back: without `undefined` fields, and with dates as text. */
export function copyJson<T>(value: T): T {
  return parseJson(printJson(value)) as T;
}
