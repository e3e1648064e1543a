import { AnnalsError } from '../../errors/index.ts';
import { compareNumbers, printJson } from '../../text/index.ts';
import { parseQuantity, type Quantity } from './quantity.ts';

/** Sizes as people mistype them: `512MB`, `2 GiB`, `512mi`, `1K`. */
const NEARLY_A_QUANTITY = /^([\d.]+) ?([kmgtpe])(?:i?b|i)?$/i;

/** The right-hand side of a condition. */
export interface Operand {
  text: string;
  /** A quoted operand is never read as a quantity. */
  quoted: boolean;
}

/** Negative, zero or positive as a value sorts against an operand; NaN if the two cannot be compared. */
type Comparer = (found: unknown) => number;

const ORDERS: Record<string, (order: number) => boolean> = {
  '>': (order) => order > 0,
  '>=': (order) => order >= 0,
  '<': (order) => order < 0,
  '<=': (order) => order <= 0,
};

export function isNumber(value: unknown): value is number | bigint {
  return typeof value === 'number' || typeof value === 'bigint';
}

function plainly(text: string): Comparer {
  return (found) => {
    if (isNumber(found)) return compareNumbers(found, text);
    if (typeof found === 'string') return found === text ? 0 : found < text ? -1 : 1;
    return printJson(found) === text ? 0 : NaN;
  };
}

/** Two texts without a unit are equal only if they are spelt alike, because `1.10` and `007` may be versions or ids. */
function byAmount(wanted: Quantity, isOrder: boolean, otherwise: Comparer): Comparer {
  return (found) => {
    const amount =
      typeof found === 'string' || (isNumber(found) && wanted.hasUnit) ? parseQuantity(String(found)) : undefined;
    if (!amount) return wanted.hasUnit ? NaN : otherwise(found);
    return isOrder || wanted.hasUnit || amount.hasUnit ? Number(amount.nanos - wanted.nanos) : otherwise(found);
  };
}

/** Ordered as text, `2Gi` would be less than `512MB`. */
function refuseMistypedSize(text: string): void {
  const [, amount, letter] = NEARLY_A_QUANTITY.exec(text) ?? [];
  if (!letter) return;
  const unit = letter.toUpperCase();
  throw new AnnalsError(
    'INVALID',
    `${text} is not a quantity. Write ${amount}${unit}i for powers of 1024, or ${amount}${unit === 'K' ? 'k' : unit} ` +
      'for powers of 1000. To compare it as text, put it in quotes.',
  );
}

/** Tests one value against an operand. Any operator but the four of order tests for equality. */
export function comparisonWith(operator: string, { text, quoted }: Operand): (found: unknown) => boolean {
  const holds = ORDERS[operator];
  const quantity = quoted ? undefined : parseQuantity(text);
  if (holds && !quoted && !quantity) refuseMistypedSize(text);
  const compare = quantity ? byAmount(quantity, holds !== undefined, plainly(text)) : plainly(text);
  return holds ? (found) => holds(compare(found)) : (found) => compare(found) === 0;
}
