import { type FieldPath, isFields } from '../field-path.ts';

/** A JSON Schema, as zod writes it. `{}` takes any value. */
export type JsonSchema = Record<string, unknown>;

/** Ends a chain of references that never reaches a type. */
const MOST_REFERENCES = 32;

function typesOf(scalar: unknown): string[] {
  if (typeof scalar === 'bigint' || Number.isInteger(scalar)) return ['integer', 'number'];
  return [typeof scalar];
}

function childOf(schema: JsonSchema, step: string | number): unknown {
  if (typeof step === 'number') return (schema.prefixItems as unknown[] | undefined)?.[step] ?? schema.items;
  const { properties, additionalProperties } = schema;
  return isFields(properties) && Object.hasOwn(properties, step) ? properties[step] : additionalProperties;
}

/** Whether a schema allows a scalar at `path`, judged only by types and by lists of allowed values. */
export function admits(root: JsonSchema, path: FieldPath, scalar: unknown): boolean {
  function fits(schema: unknown, at: number, references = 0): boolean {
    if (!isFields(schema)) return schema !== false;
    const { $ref, allOf, anyOf = schema.oneOf, type } = schema;
    const branchFits = (branch: unknown): boolean => fits(branch, at, references + 1);
    if (references > MOST_REFERENCES) return false;
    if (typeof $ref === 'string' && !branchFits(resolve($ref))) return false;
    if (Array.isArray(allOf) && !allOf.every(branchFits)) return false;
    if (Array.isArray(anyOf) && !anyOf.some(branchFits)) return false;
    const step = path[at];
    const types = step === undefined ? typesOf(scalar) : [typeof step === 'number' ? 'array' : 'object'];
    if (type !== undefined && ![type].flat().some((each) => types.includes(each as string))) return false;
    if (step !== undefined) return fits(childOf(schema, step), at + 1);
    const allowed = 'const' in schema ? [schema.const] : schema.enum;
    return !Array.isArray(allowed) || allowed.includes(scalar);
  }

  function resolve(reference: string): unknown {
    const steps = reference.split('/').slice(1);
    return steps.reduce<unknown>((outer, step) => (isFields(outer) ? outer[step] : undefined), root);
  }

  return fits(root, 0);
}
