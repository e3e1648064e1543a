import type { MirroredObject } from '../keys/index.ts';
import { fieldAt } from '../text/index.ts';

// A stored value can have any shape, so code reads it through these functions and never trusts a type.

/** Whether a value has the metadata of a Kubernetes object. */
export function isKubeObject(value: unknown): value is MirroredObject {
  return typeof (value as MirroredObject | null | undefined)?.metadata?.name === 'string';
}

/** The string, number or boolean at a dotted path, or else the empty string. */
export function textAt(value: unknown, path: string): string {
  const found = fieldAt(value, path);
  return ['string', 'number', 'bigint', 'boolean'].includes(typeof found) ? String(found) : '';
}

/** The number at a dotted path, or else `fallback`. */
export function numberAt(value: unknown, path: string, fallback = 0): number {
  const found = fieldAt(value, path);
  return typeof found === 'number' ? found : fallback;
}

/** The array at a dotted path, or else an empty array. */
export function listAt(value: unknown, path: string): unknown[] {
  const found = fieldAt(value, path);
  return Array.isArray(found) ? found : [];
}

/** An object's conditions. A record of `node/status` has its conditions at the top. */
export function conditionsOf(value: unknown): unknown[] {
  return [...listAt(value, 'status.conditions'), ...listAt(value, 'conditions')];
}

/** A field of an object's condition, or the empty string. */
export function conditionAt(value: unknown, type: string, field = 'status'): string {
  const condition = conditionsOf(value).find((each) => textAt(each, 'type') === type);
  return textAt(condition, field);
}

/** A value's labels. A Kubernetes object has them in its metadata, and other values may have them at the top. */
export function labelsOf(value: unknown): Map<string, string> {
  const labels = fieldAt(value, 'metadata.labels') ?? fieldAt(value, 'labels');
  const pairs = typeof labels === 'object' ? Object.entries(labels ?? {}) : [];
  return new Map(pairs.filter(([, text]) => typeof text === 'string'));
}
