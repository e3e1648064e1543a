// A stored value can have any shape, so the page reads it through these and never trusts a type.

/** Whether this is a JSON object or array. */
export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}

/** What lies at a dotted path. */
export function at(value: unknown, path: string): unknown {
  return path.split('.').reduce((inner, name) => (isObject(inner) ? inner[name] : undefined), value);
}

/** The string, number or boolean at a dotted path, or else the empty string. */
export function textAt(value: unknown, path: string): string {
  const found = at(value, path);
  return typeof found === 'string' ||
    typeof found === 'number' ||
    typeof found === 'bigint' ||
    typeof found === 'boolean'
    ? String(found)
    : '';
}

/** The number at a dotted path, or else 0. */
export function numberAt(value: unknown, path: string): number {
  const found = at(value, path);
  return typeof found === 'number' ? found : 0;
}

/** The array at a dotted path, or else an empty one. */
export function listAt(value: unknown, path: string): unknown[] {
  const found = at(value, path);
  return Array.isArray(found) ? found : [];
}

/** A value's labels, wherever it keeps them. */
export function labelsOf(value: unknown): Map<string, string> {
  const labels = at(value, 'metadata.labels') ?? at(value, 'labels');
  const pairs = isObject(labels) ? Object.entries(labels) : [];
  return new Map(pairs.filter((pair): pair is [string, string] => typeof pair[1] === 'string'));
}

/** Remembers `compute` for as long as its argument lives. Views keep an unchanged entry's identity. */
export function memoize<K extends object, V>(compute: (key: K) => V): (key: K) => V {
  const results = new WeakMap<K, V>();
  return (key) => {
    if (!results.has(key)) results.set(key, compute(key));
    return results.get(key) as V;
  };
}
