import type { Pattern } from './pattern.ts';
import type { Quantity } from './quantity.ts';

// A label selector and a `where` are each parsed to a list of these plain nodes, all of which must hold.

/** One part of a label selector. `a=b` is read as `a in (b)`, and `a!=b` as `a notin (b)`. */
export type LabelRequirement =
  | { type: 'exists'; key: string; negated: boolean }
  | { type: 'in'; key: string; negated: boolean; values: string[] }
  | { type: 'compare'; key: string; operator: '>' | '<'; bound: number };

/**
 * One condition on a value. `field` holds the names and list indexes that lead into the value. `equals` comes from the
 * object form of `where`, and asks for the same type as well as the same value.
 */
export type Condition =
  | { type: 'exists'; field: string[]; negated: boolean }
  | { type: 'equals'; field: string[]; value: string | number | bigint | boolean | null }
  | { type: 'matches'; field: string[]; negated: boolean; text: string; pattern: Pattern }
  | Comparison;

/** A condition such as `spec.replicas>=2`. */
export interface Comparison {
  type: 'compare';
  field: string[];
  operator: '=' | '!=' | '>' | '>=' | '<' | '<=';
  /** The right-hand side, without its quotes. */
  text: string;
  quoted: boolean;
  /** The amount that `text` spells, if any. Quoted text is never read as a quantity. */
  quantity: Quantity | undefined;
}
