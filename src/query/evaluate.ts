import { compareNumbers, printJson } from '../text/index.ts';
import { matchesText } from './pattern.ts';
import { parseQuantity } from './quantity.ts';
import type { Comparison, Condition, LabelRequirement } from './tree.ts';

/** Whether a label meets a requirement. `label` is the value under the requirement's key, or undefined. */
export function meetsRequirement(label: unknown, requirement: LabelRequirement): boolean {
  if (requirement.type === 'exists') return (label !== undefined) !== requirement.negated;
  if (requirement.type === 'in') return requirement.values.includes(label as string) !== requirement.negated;
  if (typeof label !== 'string' || !/^-?\d+$/.test(label)) return false;
  return requirement.operator === '>' ? Number(label) > requirement.bound : Number(label) < requirement.bound;
}

/** Whether a value meets a condition. Where the field has several values, one must match, or with `!=` and `!~` none may. */
export function meetsCondition(value: unknown, condition: Condition): boolean {
  const { field } = condition;
  if (condition.type === 'exists') return someAt(value, field, 0, () => true) !== condition.negated;
  const passes = (item: unknown): boolean => itemPasses(item, condition);
  const anyPasses = someAt(value, field, 0, (found) => (Array.isArray(found) ? found.some(passes) : passes(found)));
  return anyPasses !== isNegated(condition);
}

/** Whether a condition holds where nothing passes its test. */
export function isNegated(condition: Condition): boolean {
  return 'negated' in condition ? condition.negated : condition.type === 'compare' && condition.operator === '!=';
}

function itemPasses(item: unknown, condition: Exclude<Condition, { type: 'exists' }>): boolean {
  if (condition.type === 'equals') return isEqual(item, condition.value);
  if (condition.type === 'compare') return MATCHES[condition.operator](compare(item, condition));
  const isText = typeof item === 'string' || typeof item === 'boolean' || isNumber(item);
  return isText && matchesText(condition.pattern, String(item));
}

/** Which results of {@link compare} count as a match. `!=` looks for an equal value too, and holds if there is none. */
const MATCHES = {
  '=': (order: number) => order === 0,
  '!=': (order: number) => order === 0,
  '>': (order: number) => order > 0,
  '>=': (order: number) => order >= 0,
  '<': (order: number) => order < 0,
  '<=': (order: number) => order <= 0,
};

/** Whether any value at a field passes `test`. A list on the way stands for each of its items, except for an index. */
function someAt(value: unknown, field: readonly string[], depth: number, test: (found: unknown) => boolean): boolean {
  const step = field[depth];
  if (step === undefined) return test(value);
  const passes = (item: unknown): boolean =>
    typeof item === 'object' &&
    item !== null &&
    Object.hasOwn(item, step) &&
    someAt((item as Record<string, unknown>)[step], field, depth + 1, test);
  return Array.isArray(value) && !/^\d+$/.test(step) ? value.some(passes) : passes(value);
}

function isNumber(value: unknown): value is number | bigint {
  return typeof value === 'number' || typeof value === 'bigint';
}

function isEqual(a: unknown, b: unknown): boolean {
  return isNumber(a) && isNumber(b) ? compareNumbers(a, b) === 0 : a === b;
}

/** Negative, zero or positive as a value sorts against the right-hand side. NaN if the two cannot be compared. */
function compare(value: unknown, { operator, text, quantity }: Comparison): number {
  if (quantity) {
    const mayBeQuantity = typeof value === 'string' || (isNumber(value) && quantity.hasUnit);
    const amount = mayBeQuantity ? parseQuantity(String(value)) : undefined;
    // Two texts without a unit are equal only if they are spelt alike, because `1.10` and `007` may be versions or ids.
    const isOrder = operator !== '=' && operator !== '!=';
    if (amount && (isOrder || quantity.hasUnit || amount.hasUnit)) return Number(amount.nanos - quantity.nanos);
    if (quantity.hasUnit) return NaN;
  }
  if (isNumber(value)) return compareNumbers(value, text);
  if (typeof value === 'string') return value === text ? 0 : value < text ? -1 : 1;
  return printJson(value) === text ? 0 : NaN;
}
