import type { core, ZodSafeParseResult, ZodType } from 'zod';
import { isFields } from './field-path.ts';

// JSON has one kind of integer, which is read as a number or as a bigint according to its size. To zod, those are two
// different types.

type Path = readonly PropertyKey[];

function* bigintsWanted(issues: readonly core.$ZodIssue[], base: Path): Generator<Path> {
  for (const issue of issues) {
    const path = [...base, ...issue.path];
    if (issue.code === 'invalid_union') yield* bigintsWanted(issue.errors.flat(), path);
    else if (issue.code === 'invalid_type' && issue.expected === 'bigint') yield path;
    else if (issue.code === 'invalid_value' && issue.values.some((value) => typeof value === 'bigint')) yield path;
    // A union of `z.int()` and `z.int64()` reports only that a large number is past the range of the first.
    else if ((issue.code === 'too_big' || issue.code === 'too_small') && issue.origin === 'int') yield path;
  }
}

/** `schema.safeParse`, except that a field of type `z.int64()` or `z.bigint()` also takes a small integer. */
export function parseWithIntegers(
  schema: ZodType,
  value: unknown,
  context?: core.ParseContext<core.$ZodIssue>,
): ZodSafeParseResult<unknown> {
  const result = schema.safeParse(value, context);
  const paths = result.success ? [] : [...bigintsWanted(result.error.issues, ['value'])];
  if (paths.length === 0) return result;
  type Holder = Record<PropertyKey, unknown> | undefined;
  const copy = structuredClone({ value });
  for (const path of paths) {
    const holder = path.slice(0, -1).reduce<Holder>((outer, step) => outer?.[step] as Holder, copy);
    const found = holder?.[path.at(-1)!];
    if (typeof found === 'number' && /^-?\d+$/.test(String(found))) holder![path.at(-1)!] = BigInt(String(found));
  }
  const retried = schema.safeParse(copy.value, context);
  const wantsNumber = retried.error?.issues.some(
    (issue) => issue.code === 'invalid_type' && issue.expected === 'number',
  );
  return wantsNumber ? result : retried;
}

/** A copy in which each bigint is replaced. Use it only to check a value's shape, and never store it. */
export function replaceIntegers(value: unknown, replace: (integer: bigint) => unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => replaceIntegers(item, replace));
  if (!isFields(value)) return typeof value === 'bigint' ? replace(value) : value;
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, replaceIntegers(field, replace)]));
}
