/** One step of a JSON Patch (RFC 6902). */
export type PatchOperation = { op: 'add' | 'replace'; path: string; value: unknown } | { op: 'remove'; path: string };

// JSON Patch libraries copy values with `JSON.stringify`, which throws on a `bigint`, so none is used here.

function haveSameShape(before: unknown, after: unknown): boolean {
  const areObjects = typeof before === 'object' && typeof after === 'object' && before !== null && after !== null;
  return areObjects && Array.isArray(before) === Array.isArray(after);
}

function addSteps(patch: PatchOperation[], path: string, before: unknown, after: unknown): void {
  if (before === after) return;
  if (after === undefined) return void patch.push({ op: 'remove', path });
  if (!haveSameShape(before, after)) {
    return void patch.push({ op: before === undefined ? 'add' : 'replace', path, value: structuredClone(after) });
  }
  const [old, next] = [new Map(Object.entries(before as object)), new Map(Object.entries(after as object))];
  // Going backwards removes a list's items from its end, so that the indexes of the others stay right.
  for (const name of new Set([...[...old.keys()].reverse(), ...next.keys()])) {
    const [from, to]: unknown[] = [old.get(name), next.get(name)];
    if (from !== to) addSteps(patch, `${path}/${name.replaceAll('~', '~0').replaceAll('/', '~1')}`, from, to);
  }
}

/** The JSON Patch that turns one value into another. `undefined` stands for no value. */
export function patchBetween(before: unknown, after: unknown): PatchOperation[] {
  const patch: PatchOperation[] = [];
  addSteps(patch, '', before, after);
  return patch;
}
