import type { PrinterColumn } from '../events/index.ts';
import { formatDuration } from '../query/time.ts';
import { isFields, printJson } from '../text/index.ts';

// A CustomResourceDefinition names each column's field in the JSONPath of Kubernetes. That dialect escapes dots with a
// backslash and has its own filters, so libraries for standard JSONPath do not read it.

/** A name after a dot or in quotes, an index, a wildcard or a slice, or a filter. */
const STEP =
  /\.((?:\\.|[^.[\\])*)|\[(?:'([^']*)'|(-?\d+)|(\*|0?:\d*)|\?\(@([^\s=!]*?)\s*(?:([=!]=)\s*(.*?))?\s*\))\]/gy;

function childrenOf(value: unknown): unknown[] {
  return typeof value === 'object' ? Object.values(value ?? {}) : [];
}

function follow(value: unknown, step: RegExpMatchArray): unknown[] {
  const [, dotted, quoted, index, every, field, operator, operand = ''] = step;
  const name = (dotted ?? quoted)?.replaceAll(/\\(.)/g, '$1');
  if (name === '') return [value];
  if (name === '*' || every) return childrenOf(value);
  if (name !== undefined) return isFields(value) && Object.hasOwn(value, name) ? [value[name]] : [];
  if (!Array.isArray(value)) return [];
  if (index !== undefined) return value.slice(Number(index)).slice(0, 1);
  const wanted = operand.replace(/^(["'])(.*)\1$/, '$2');
  return value.filter((item) => {
    const [found] = valuesAt(item, field!);
    return found !== undefined && (!operator || (textOf(found) === wanted) === (operator === '=='));
  });
}

/** The values that a path finds. A path in a form that is not understood finds none. */
function valuesAt(value: unknown, path: string): unknown[] {
  const steps = [...path.matchAll(STEP)];
  if (steps.map(([text]) => text).join('') !== path) return [];
  return steps.reduce<unknown[]>((found, step) => found.flatMap((each) => follow(each, step)), [value]);
}

function textOf(value: unknown): string {
  return typeof value === 'string' ? value : printJson(value);
}

/** A column's cell, as the API server prints it. A date is given as its age at the time `now`. */
export function printerCell({ type, jsonPath }: PrinterColumn, object: unknown, now: number): string {
  const [found] = valuesAt(object, jsonPath);
  if (found === undefined || found === null) return '';
  const age = type === 'date' ? now - Date.parse(textOf(found)) : NaN;
  return age >= 0 ? formatDuration(age) : textOf(found);
}

/** The top-level field that a column reads, or the field within it, as a dotted path. */
export function printerField({ jsonPath }: PrinterColumn): string[] {
  return /^\.(\w+(?:\.\w+)*)(?![\w\\-])/.exec(jsonPath)?.slice(1) ?? [];
}
