import jsonPatch from 'fast-json-patch';

/** One step of a JSON Patch (RFC 6902). */
export type PatchOperation = { op: 'add' | 'replace'; path: string; value: unknown } | { op: 'remove'; path: string };

/** The JSON Patch that turns one value into another. `undefined` stands for no value. */
export function patchBetween(before: unknown, after: unknown): PatchOperation[] {
  // The library compares only objects, and a value may be any JSON.
  const boxed = (value: unknown): object => (value === undefined ? {} : { value });
  const patch = jsonPatch.compare(boxed(before), boxed(after)) as PatchOperation[];
  return patch.map((step) => ({ ...step, path: step.path.slice('/value'.length) }));
}
