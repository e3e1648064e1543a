import { compile, type ZodSafeParseResult, type ZodType } from 'zod';
import type { Definition } from '../../keys/index.ts';

/** Generating code takes milliseconds, which a command that reads a few records would not earn back. */
const COMPILE_AFTER = 64;
const INTERPRETED = { jitless: true };

const checkers = new WeakMap<ZodType, { uses: number; compiled?: ZodType }>();

function compiledOf(schema: ZodType): ZodType | undefined {
  let checker = checkers.get(schema);
  if (!checker) checkers.set(schema, (checker = { uses: 0 }));
  if (++checker.uses === COMPILE_AFTER) checker.compiled = compile(schema);
  return checker.compiled;
}

/** A value as its collection's schema gives it back. A schema that only checks makes no copy. */
export function conform({ schema, verbatim }: Definition, value: unknown): ZodSafeParseResult<unknown> {
  const compiled = compiledOf(schema);
  if (verbatim && compiled?.validate(value)) return { success: true, data: value };
  const result = compiled ? compiled.safeParse(value) : schema.safeParse(value, INTERPRETED);
  return verbatim && result.success ? { success: true, data: value } : result;
}
