import jsonPatch from 'fast-json-patch';
import type { PatchOperation } from './types.ts';

/** The JSON Patch that turns one value into another. `undefined` stands for no value. */
export function patchBetween(before: unknown, after: unknown): PatchOperation[] {
  // The library compares only objects, and a value may be any JSON.
  const boxed = (value: unknown): object => (value === undefined ? {} : { value });
  const patch = jsonPatch.compare(boxed(before), boxed(after)) as PatchOperation[];
  return patch.map((step) => ({ ...step, path: step.path.slice('/value'.length) }));
}
