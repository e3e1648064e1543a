/** The fewest digits of an integer that a `number` may round. Every shorter integer is held exactly. */
export const SHORTEST_ROUNDED = 16;

/** The most characters that a number may have. Converting digits to a `bigint` takes more than linear time. */
export const LONGEST_NUMBER = 400;

/**
 * An integer as Annals hands it out: a `number`, or a `bigint` if the `number` would print other digits. So two equal
 * integers always have the same type, and whatever `JSON.stringify` wrote is read back as a `number`.
 */
export function toInteger(integer: bigint | string): number | bigint {
  const number = Number(integer);
  return Number.isSafeInteger(number) || String(number) === String(integer) ? number : BigInt(integer);
}

/** A decimal's digits and the place of its point, without its sign. `1.50` and `15e-1` give the same text. */
function normalForm(decimal: string): string {
  const [, whole = '', fraction = '', exponent = '0'] = /^[-+]?(\d*)\.?(\d*)(?:e(.+))?$/i.exec(decimal) ?? [];
  const digits = (whole + fraction).replace(/^0+/, '');
  return digits && `${digits.replace(/0+$/, '')}e${Number(exponent) + digits.length - fraction.length}`;
}

/**
 * The value of a decimal such as `-12`, `0.5` or `1e9`, or undefined if it would have to be rounded. Many programs
 * print a fraction with 17 digits, so `0.10000000000000001` counts as the number 0.1 that it was printed from.
 */
export function exactNumber(decimal: string): number | bigint | undefined {
  if (decimal.length > LONGEST_NUMBER) return undefined;
  const number = Number(decimal);
  if (String(number) === decimal) return number;
  if (/^[-+]?\d+$/.test(decimal)) return toInteger(BigInt(decimal));
  if (!Number.isFinite(number)) return undefined;
  const written = normalForm(decimal);
  if (written === normalForm(String(number))) return number;
  return !Number.isInteger(number) && written === normalForm(number.toPrecision(17)) ? number : undefined;
}

/** Takes a large `number` to mean the digits that it prints, which may differ from the float's exact value. */
function asPrinted(number: number | bigint): number | bigint {
  return typeof number === 'number' && Number.isInteger(number) && Math.abs(number) < 1e21
    ? BigInt(String(number))
    : number;
}

/** Negative, zero or positive as `a` sorts against `b`, without rounding. NaN if `b` is text that is not a number. */
export function compareNumbers(a: number | bigint, b: number | bigint | string): number {
  if (typeof b === 'string') {
    const text = b.trim();
    const isLong = text.length >= SHORTEST_ROUNDED && text.length <= LONGEST_NUMBER && /^[-+]?\d+$/.test(text);
    return text === '' ? NaN : compareNumbers(a, isLong ? toInteger(BigInt(text)) : Number(text));
  }
  if (typeof a === 'number' && typeof b === 'number') return a - b;
  const [left, right] = [asPrinted(a), asPrinted(b)];
  if (left < right) return -1;
  if (left > right) return 1;
  return Number.isNaN(left) || Number.isNaN(right) ? NaN : 0;
}

/** The message for a number that {@link exactNumber} cannot hold. */
export const INEXACT =
  'This number cannot be held exactly. Round it to 15 digits, or put it in quotes to keep it as text.';
