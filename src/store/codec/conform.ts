import { compile, type ZodSafeParseResult, type ZodType } from 'zod';
import type { Definition } from '../../keys/index.ts';

/** Compiling takes milliseconds, which a command that reads a few records would not earn back. */
const COMPILE_AFTER = 64;

const checkers = new WeakMap<ZodType, { uses: number; schema: ZodType }>();

function checkerOf(schema: ZodType): ZodType {
  let checker = checkers.get(schema);
  if (!checker) checkers.set(schema, (checker = { uses: 0, schema }));
  if (++checker.uses === COMPILE_AFTER) checker.schema = compile(schema);
  return checker.schema;
}

/** A value as its collection's schema gives it back. A schema that only checks makes no copy. */
export function conform({ schema, verbatim }: Definition, value: unknown): ZodSafeParseResult<unknown> {
  const checker = checkerOf(schema);
  return verbatim && checker.validate(value) ? { success: true, data: value } : checker.safeParse(value);
}
