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
import type { Definition } from '../../keys/index.ts';

/** Generating code takes milliseconds, which a command that reads a few records would not earn back. */
const COMPILE_AFTER = 64;
const INTERPRETED = { jitless: true };

type Checkers = WeakMap<ZodType, { uses: number; compiled?: ZodType }>;
const [checking, parsing]: [Checkers, Checkers] = [new WeakMap(), new WeakMap()];

/** Accepts what `schema` does, without copying the fields that it leaves open. A refinement might look at those. */
function lean(schema: ZodType): ZodType {
  if (schema.def.checks?.length) return schema;
  if (schema instanceof ZodOptional) return lean(schema.unwrap() as ZodType).optional();
  if (schema instanceof ZodNullable) return lean(schema.unwrap() as ZodType).nullable();
  if (schema instanceof ZodArray) return lean(schema.element as ZodType).array();
  if (!(schema instanceof ZodObject && schema.def.catchall instanceof ZodUnknown)) return schema;
  const fields = Object.entries(schema.shape as Record<string, ZodType>).map(([name, field]) => [name, lean(field)]);
  return schema.clone({ ...schema.def, shape: Object.fromEntries(fields), catchall: undefined });
}

function compiledOf({ schema, verbatim }: Definition): ZodType | undefined {
  const checkers = verbatim ? checking : parsing;
  let checker = checkers.get(schema);
  if (!checker) checkers.set(schema, (checker = { uses: 0 }));
  if (++checker.uses === COMPILE_AFTER) checker.compiled = compile(verbatim ? lean(schema) : schema);
  return checker.compiled;
}

/** A value as its collection's schema gives it back. A schema that only checks makes no copy. */
export function conform(definition: Definition, value: unknown): ZodSafeParseResult<unknown> {
  const { schema, verbatim } = definition;
  const compiled = compiledOf(definition);
  if (verbatim && compiled?.validate(value)) return { success: true, data: value };
  const result = compiled ? compiled.safeParse(value) : schema.safeParse(value, INTERPRETED);
  return verbatim && result.success ? { success: true, data: value } : result;
}
