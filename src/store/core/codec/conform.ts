import {
  compile,
  ZodArray,
  ZodNullable,
  ZodObject,
  ZodOptional,
  type ZodSafeParseResult,
  type ZodType,
  ZodUnknown,
} from 'zod';
import type { Definition } from '../../../keys/index.ts';
import { parseWithIntegers, replaceIntegers } from '../../../text/index.ts';
import { LARGE_INTEGER } from '../catalog/descriptor.ts';

/** Generating code takes milliseconds, which a command that reads a few records would not earn back. */
const COMPILE_AFTER = 64;
const INTERPRETED = { jitless: true };

const usage = new WeakMap<ZodType, { uses: number; checker?: ZodType }>();

/** A schema that accepts the same values, but does not copy unknown fields unless a refinement might read them. */
function lean(schema: ZodType): ZodType {
  if (schema.def.checks?.length) return schema;
  if (schema instanceof ZodOptional) return lean(schema.unwrap() as ZodType).optional();
  if (schema instanceof ZodNullable) return lean(schema.unwrap() as ZodType).nullable();
  if (schema instanceof ZodArray) return lean(schema.element as ZodType).array();
  if (!(schema instanceof ZodObject && schema.def.catchall instanceof ZodUnknown)) return schema;
  const fields = Object.entries(schema.shape as Record<string, ZodType>).map(([name, field]) => [name, lean(field)]);
  return schema.clone({ ...schema.def, shape: Object.fromEntries(fields), catchall: undefined });
}

/** Validates a value, and gives it back as its collection's schema does. */
export function conform(definition: Definition, value: unknown): ZodSafeParseResult<unknown> {
  const { schema, verbatim } = definition;
  let used = usage.get(schema);
  if (!used) usage.set(schema, (used = { uses: 0 }));
  const isHot = ++used.uses > COMPILE_AFTER;
  if (verbatim && isHot && (used.checker ??= compile(lean(schema))).validate(value))
    return { success: true, data: value };
  const parts = isHot ? undefined : INTERPRETED;
  if (!verbatim) return parseWithIntegers(schema, value, parts);
  let result = schema.safeParse(value, parts);
  // Any number in a Kubernetes object may have 64 bits. A user's `z.number()` promises its readers a number.
  const standIn = definition.described ? (): string => LARGE_INTEGER : Number;
  if (!result.success) result = schema.safeParse(replaceIntegers(value, standIn), parts);
  return result.success ? { success: true, data: value } : result;
}
