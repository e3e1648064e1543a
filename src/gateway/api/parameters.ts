import * as z from 'zod';
import { hasCode, messageOf } from '../../errors/index.ts';
import { encodeSegment, parsePath } from '../../keys/path.ts';
import { compileQuery, parsePoint, type Point } from '../../query/index.ts';
import { limits } from '../../store/index.ts';
import { parseCursor } from '../../store/internal.ts';
import { firstIssue, invalid, RequestError } from '../problem.ts';

const MOST_REPEATS = 64;

/** A zod check that fails when `parse` throws, so that the error is reported under the field's name. */
export function acceptedBy(parse: (text: string) => unknown): (payload: z.core.ParsePayload<string>) => void {
  return ({ value, issues }) => {
    try {
      parse(value);
    } catch (error) {
      issues.push({ code: 'custom', input: value, message: messageOf(error) });
    }
  };
}

function repeated<T extends z.ZodType>(item: T, description: string): z.ZodOptional<z.ZodArray<T>> {
  return z.array(item).max(MOST_REPEATS).optional().describe(`${description} May be repeated.`);
}

/** A whole number in decimal digits. */
export function whole(least: number, most = Number.MAX_SAFE_INTEGER): z.ZodType<number> {
  const message = `Give a whole number from ${least}${most < Number.MAX_SAFE_INTEGER ? ` to ${most}` : ''}.`;
  const toNumber = (text: unknown): unknown => (typeof text === 'string' && /^\d+$/.test(text) ? Number(text) : text);
  return z.preprocess(toNumber, z.int(message).min(least, message).max(most, message));
}

/** `true` or `false`. The name alone means `true`. */
export function flag(description: string): z.ZodOptional<z.ZodType<boolean>> {
  const spellings = new Map([
    ...['', 'true', '1'].map((text) => [text, true] as const),
    ['false', false],
    ['0', false],
  ]);
  const toBoolean = (text: unknown): unknown => spellings.get(text as string) ?? text;
  return z.preprocess(toBoolean, z.boolean('Give true or false.')).optional().describe(description);
}

/** In a query string a `+` stands for a space, so the offset in `…T14:05:00+01:00` arrives after one. */
function pointOf(text: string): Point {
  return parsePoint(text.replace(/(T[\d:.]+) (\d\d:\d\d)$/i, '$1+$2'));
}

/** A revision, or a time. */
export const point = z.string().check(acceptedBy(pointOf)).transform(pointOf);

/** A time: RFC 3339, or a duration before now. */
export const time = point.pipe(z.date('Give a time, such as 2026-01-31T12:00:00Z or 20m, not a revision.'));

/** The cursor of an event or a list. */
export const cursor = z.string().check(acceptedBy(parseCursor));

/** Parameters that widen or narrow the path in the URL. */
export const selecting = {
  path: repeated(z.string().check(acceptedBy(parsePath)), 'A further path to select.'),
  except: repeated(
    z.string().min(1).check(acceptedBy(parsePath)),
    'A path whose records are left out, such as resource/Event.',
  ),
  namespace: z.string().check(acceptedBy(encodeSegment)).optional().describe('Only records in this namespace.'),
};

/** The parameter that trims values. */
export const trimming = {
  fields: repeated(
    z.string().regex(/^[^.,\s]+([.,][^.,\s]+)*$/, 'Give dotted names, such as metadata.name,status.phase.'),
    'Return only these comma-separated fields of each value.',
  ).transform((lists) => lists?.flatMap((list) => list.split(','))),
};

/** The parameter that asks for values with their credentials hidden, beside the real ones. */
export const masked = flag('Where a value has credentials, also give it with placeholders for them, under `masked`.');

/** Parameters that select by value. */
export const filtering = {
  labels: z
    .string()
    .check(acceptedBy((labels) => compileQuery({ labels })))
    .optional()
    .describe('A Kubernetes label selector.'),
  where: repeated(
    z.string().check(acceptedBy((where) => compileQuery({ where }))),
    'A condition such as status.phase=Running.',
  ),
};

/** Parameters that read the past. */
export const asOf = {
  rev: whole(0).optional().describe('Read as of this revision.'),
  at: time.optional().describe('Read as of this time: RFC 3339, or a duration ago such as 20m.'),
};

/** Parameters of every write. */
export const changing = {
  rev: whole(0).optional().describe('Only if the record is at this revision. 0 means absent.'),
  force: flag('Waive the check that the record exists, or does not.'),
  reason: z.string().max(limits.textLength).optional().describe('Recorded with the change.'),
};

/** The parameter that shows aliases. */
export const aliases = flag('Include aliases even where the path does not fix the Service.');

/** Refuses a query that has more than one of these parameters. */
export function exclusive(...names: string[]): (payload: z.core.ParsePayload<Record<string, unknown>>) => void {
  return ({ value, issues }) => {
    const [first, second] = names.filter((name) => value[name] !== undefined && value[name] !== false);
    if (second)
      issues.push({ code: 'custom', input: value, path: [second], message: `Give ${first} or ${second}, not both.` });
  };
}

const REPEATABLE = new Set(['path', 'except', 'fields', 'where']);

/** Validates a query string. A refusal names the parameter. */
export function parseQuery<S extends z.ZodType>(schema: S, parameters: URLSearchParams): z.output<S> {
  const given = [...new Set(parameters.keys())].map((name) => {
    const values = parameters.getAll(name);
    if (values.length > 1 && !REPEATABLE.has(name)) throw invalid(name, 'Give this parameter once.');
    return [name, REPEATABLE.has(name) ? values : values[0]];
  });
  const result = schema.safeParse(Object.fromEntries(given));
  if (result.success) return result.data;
  const { field, message } = firstIssue(result.error);
  const name = field.replace(/\.\d+$/, '');
  if (/token$/i.test(name)) throw invalid(name, 'A token does not belong in a URL. Send the Authorization header.');
  if (result.error.issues[0]?.code === 'unrecognized_keys') throw invalid(name, 'This route has no such parameter.');
  throw invalid(name, parameters.has(name) ? message : 'This parameter is required.');
}

/** Runs a step. If the step refuses its input without naming a field, the error is given the name `field`. */
export async function withField<T>(field: string, step: () => T | Promise<T>): Promise<T> {
  try {
    return await step();
  } catch (error) {
    if (!hasCode(error, 'INVALID', 'TOO_LARGE') || error instanceof RequestError) throw error;
    throw new RequestError(error.code, `${field}: ${error.message}`, { field }, { cause: error });
  }
}
