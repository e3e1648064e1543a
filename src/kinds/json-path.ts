import { compareNumbers, isFields, printJson } from '../text/index.ts';

// Definitions and kubectl's custom columns name fields in the JSONPath of Kubernetes. That dialect escapes dots with a
// backslash and has its own filters, so libraries for standard JSONPath do not read it.

const STEP = new RegExp(
  [
    String.raw`(?<descent>\.(?=\.))`,
    String.raw`\.(?<dotted>(?:\\.|[^.[\\\s{}])*)`,
    String.raw`\['(?<quoted>[^']*)'\]`,
    String.raw`\[(?<index>-?\d+|)\]`,
    String.raw`\[(?<every>\*)\]`,
    String.raw`\[(?<from>-?\d+|):(?<to>-?\d+|)\]`,
    String.raw`\[\?\(@(?<field>[^\s=!<>]*?)\s*(?:(?<operator>[=!<>]=|[<>])(?<operand>.*?))?\)\]`,
  ].join('|'),
  'gsy',
);

/** The most characters of a JSONPath. A path is parsed again for each row of a table. */
export const LONGEST_JSON_PATH = 4096;

/** The parts of one step, under the names that {@link STEP} gives them. */
type Step = Partial<Record<string, string>>;

const HOLDS: Readonly<Record<string, (order: number) => boolean>> = {
  '==': (order) => order === 0,
  '!=': (order) => order !== 0,
  '<': (order) => order < 0,
  '<=': (order) => order <= 0,
  '>': (order) => order > 0,
  '>=': (order) => order >= 0,
};

/** A string as it is, and any other value as JSON. */
export function textOf(value: unknown): string {
  return typeof value === 'string' ? value : printJson(value);
}

function childrenOf(value: unknown): unknown[] {
  return typeof value === 'object' ? Object.values(value ?? {}) : [];
}

function withDescendants(value: unknown): unknown[] {
  return [value, ...childrenOf(value).flatMap(withDescendants)];
}

function passes(item: unknown, { field = '', operator, operand = '' }: Step): boolean {
  const [found] = valuesAt(item, field);
  if (found === undefined || !operator) return found !== undefined;
  const wanted = operand.trim().replace(/^(["'])(.*)\1$/, '$2');
  if (typeof found === 'number' || typeof found === 'bigint') return HOLDS[operator]!(compareNumbers(found, wanted));
  return HOLDS[operator]!(textOf(found) === wanted ? 0 : textOf(found) < wanted ? -1 : 1);
}

function follow(value: unknown, step: Step): unknown[] {
  const { descent, dotted, quoted, index, every, from, to } = step;
  const name = (dotted ?? quoted)?.replaceAll(/\\(.)/g, '$1');
  if (descent) return withDescendants(value);
  if (name === '') return [value];
  if (name === '*' || every) return childrenOf(value);
  if (name !== undefined) return isFields(value) && Object.hasOwn(value, name) ? [value[name]] : [];
  if (!Array.isArray(value)) return [];
  if (index !== undefined) return value.slice(Number(index)).slice(0, 1);
  if (from !== undefined) return value.slice(Number(from), to ? Number(to) : undefined);
  return value.filter((item) => passes(item, step));
}

/** Undefined for a path that is not understood. Each further `..` would multiply the work, so only one is allowed. */
function stepsOf(path: string): Step[] | undefined {
  if (path.length > LONGEST_JSON_PATH) return undefined;
  const matches = [...path.matchAll(STEP)];
  if (matches.map(([text]) => text).join('') !== path || path.split('..').length > 2) return undefined;
  return matches.map(({ groups }) => groups!);
}

export function isJsonPath(path: string): boolean {
  return stepsOf(path) !== undefined;
}

/** The values that a path finds. A path in a form that is not understood finds none. */
export function valuesAt(value: unknown, path: string): unknown[] {
  return stepsOf(path)?.reduce<unknown[]>((found, step) => found.flatMap((each) => follow(each, step)), [value]) ?? [];
}
