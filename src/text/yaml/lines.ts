import { type LoadOptions, loadAll } from 'js-yaml';
import type { FieldPath } from '../field-path.ts';
import { Unquoted } from './scalars.ts';

/** In a document longer than this, finding a field's line would take too much memory. */
const LONGEST_LOCATED = 8 * 2 ** 20;
const COLON = /[ \t]*:/y;

interface Node {
  /** The node's first line, from 1. */
  line: number;
  value?: unknown;
  isKey?: boolean;
  children: Node[];
}

/** For each list and mapping of a document, the lines of its items or keys. */
interface Lines {
  root: unknown;
  within: WeakMap<object, Map<string | number, number>>;
}

/** The parser keeps no positions, but it tells a listener when it begins and ends each node. */
function locate(text: string, options: LoadOptions): Lines {
  const within: Lines['within'] = new WeakMap();
  const open: Node[] = [];
  const listener: LoadOptions['listener'] = (event, { line, position, input, result }) => {
    if (event === 'open') return void open.push({ line: line + 1, children: [] });
    const { children, line: first } = open.pop()!;
    const value: unknown = result;
    COLON.lastIndex = position;
    open.at(-1)?.children.push({ line: first, value, isKey: COLON.test(input), children: [] });
    // An alias closes with a value that has been seen before, whose lines are already known.
    if (typeof value !== 'object' || value === null || within.has(value)) return;
    const steps = Array.isArray(value)
      ? children.map((item, index) => [index, item.line] as const)
      : children.flatMap((key) => (key.isKey ? [[stepOf(key.value), key.line] as const] : []));
    within.set(value, new Map<string | number, number>(steps));
  };
  return { root: loadAll(text, null, { ...options, listener })[0], within };
}

/** A mapping that stands where a key belongs may have a `toString` field, so it cannot be turned into text. */
function stepOf(key: unknown): string {
  if (key instanceof Unquoted) return key.toString();
  return typeof key === 'object' ? '' : `${key as string | number | boolean}`;
}

/**
 * Returns a function that finds the line of a field, from 1, or else of its nearest parent that exists. The first call
 * parses the text again, so use it only for errors.
 */
export function lineFinder(text: string, options: LoadOptions): (path: FieldPath) => number | undefined {
  let lines: Lines | undefined;
  return (path) => {
    if (text.length > LONGEST_LOCATED) return undefined;
    lines ??= locate(text, options);
    let [value, line]: [unknown, number | undefined] = [lines.root, undefined];
    for (const step of path) {
      const found = lines.within.get(value as object)?.get(step);
      if (found === undefined) break;
      [value, line] = [(value as Record<string, unknown>)[step], found];
    }
    return line;
  };
}
