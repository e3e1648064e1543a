/** The bounds on digits keep the arithmetic small. No real quantity comes near them. */
const QUANTITY = /^([+-]?)(?=\.?\d)(\d{0,64})(?:\.(\d{0,64}))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d{1,2}))?$/;
const POWERS_OF_TEN: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const LARGEST_BINARY = (2n ** 63n - 1n) * 10n ** 9n;

/** An amount in the notation of Kubernetes, such as `500m`, `1.5Gi` or `129e6`. */
export interface Quantity {
  /** The amount in billionths, so that it is exact. */
  nanos: bigint;
  /** Whether the text ends in a unit, such as `m` or `Gi`. An exponent is not a unit. */
  hasUnit: boolean;
}

/**
 * Reads a quantity as the API server does: a fraction finer than a billionth is rounded away from zero, and an amount
 * with a binary unit is capped at 2^63 - 1. Returns undefined if the text is not a quantity.
 */
export function parseQuantity(text: string): Quantity | undefined {
  const match = QUANTITY.exec(text);
  if (!match) return undefined;
  const [, sign, whole = '', fraction = '', binary, decimal, exponent = 0] = match;
  const digits = BigInt(whole + fraction) * 1024n ** BigInt(binary ? 'KMGTPE'.indexOf(binary) + 1 : 0);
  const shift = 9 - fraction.length + (decimal ? POWERS_OF_TEN[decimal]! : Number(exponent));
  const scale = 10n ** BigInt(Math.abs(shift));
  const exact = shift >= 0 ? digits * scale : (digits + scale - 1n) / scale;
  const nanos = binary && exact > LARGEST_BINARY ? LARGEST_BINARY : exact;
  return { nanos: sign === '-' ? -nanos : nanos, hasUnit: Boolean(binary ?? decimal) };
}
