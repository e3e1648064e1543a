import { createHash } from 'node:crypto';
import * as z from 'zod';
import { AnnalsError } from '../../errors/index.ts';
import { encodeSegment, parsePath } from '../../keys/path.ts';
import { isFields } from '../../text/index.ts';
import { acceptedBy } from '../api/parameters.ts';
import type { GatewayOptions, GroupRule, Permissions, Token } from '../options.ts';
import { firstIssue } from '../problem.ts';
import { type Caller, callerWith } from './callers.ts';

const SHORTEST_TOKEN = 16;

const permissionsSchema = z.strictObject({
  name: z.string().min(1).max(200),
  access: z.enum(['read', 'write']).optional(),
  // An empty path would cover everything, and most likely comes from an unset variable.
  paths: z.array(z.string().min(1, 'Write * to cover every path.').check(acceptedBy(parsePath))).optional(),
  // `-` stands in the paths of objects that are in no namespace.
  namespaces: z
    .array(
      z
        .string()
        .check(acceptedBy(encodeSegment))
        .regex(/^(?![*-]$)/, 'Name a namespace, or leave out namespaces to cover all.'),
    )
    .optional(),
  secrets: z.boolean().optional(),
  clusters: z.array(z.string()).optional(),
  expires: z.union([z.date(), z.string()], 'Give a date.').pipe(z.coerce.date('Give a date.')).optional(),
});

const tokenSchema = permissionsSchema
  .extend({
    token: z
      .string()
      .regex(/^[!-~]*$/, 'A token is printable ASCII without spaces.')
      .min(SHORTEST_TOKEN, `A token needs ${SHORTEST_TOKEN} characters or more. Make one with: openssl rand -hex 24`)
      .optional(),
    sha256: z.hash('sha256', { error: 'Give the SHA-256 of the token as 64 hex digits.' }).optional(),
  })
  .refine(({ token, sha256 }) => (token === undefined) !== (sha256 === undefined), 'Give either token or sha256.');

const ruleSchema = permissionsSchema.partial({ name: true }).extend({
  group: z.union([z.string().min(1), z.int().transform(String)], "Give the group's name."),
});

/** Checks permissions by the rules for tokens. A refusal has the given code, and its message begins with `source`. */
export function parsePermissions(permissions: unknown, source: string, code: 'INVALID' | 'FAILED'): Permissions {
  const result = permissionsSchema.safeParse(permissions);
  if (result.success) return result.data;
  const { field, message } = firstIssue(result.error);
  throw new AnnalsError(code, `${source}${field && `: ${field}`}: ${message}`);
}

/**
 * Checks a list of tokens and rules by group from outside the program. A refusal names the field, and never quotes a
 * token.
 */
export function parseTokens(list: unknown): (Token | GroupRule)[] {
  if (!Array.isArray(list)) throw new AnnalsError('INVALID', 'tokens: Give a list.');
  const owners = new Map<string, string>();
  return list.map((item: unknown, index) => {
    const result = (isFields(item) && 'group' in item ? ruleSchema : tokenSchema).safeParse(item);
    if (!result.success) {
      const { field, message } = firstIssue(result.error);
      throw new AnnalsError('INVALID', `tokens.${index}${field && `.${field}`}: ${message}`);
    }
    const entry = result.data as Token | GroupRule;
    if ('group' in entry) return entry;
    const twin = owners.get(digestOf(entry));
    if (twin) throw new AnnalsError('INVALID', `${twin} and ${entry.name} have the same token. Give each its own.`);
    owners.set(digestOf(entry), entry.name);
    return entry;
  });
}

function digest(token: string): string {
  return createHash('sha256').update(token).digest('hex');
}

function digestOf({ token, sha256 }: Token): string {
  return token === undefined ? sha256.toLowerCase() : digest(token);
}

/** One list of tokens and rules by group, ready for use. */
export interface TokenBook {
  /** Finds a token's holder. It compares digests, so its timing reveals nothing of a token. */
  callerOf(token: string): Caller | undefined;
  rules: readonly GroupRule[];
}

function bookOf(list: readonly (Token | GroupRule)[]): TokenBook {
  const entries = parseTokens(list);
  const tokens = entries.filter((entry): entry is Token => !('group' in entry));
  const callers = new Map(tokens.map((token) => [digestOf(token), callerWith(token, 'token')]));
  return { callerOf: (token) => callers.get(digest(token)), rules: entries.filter((entry) => 'group' in entry) };
}

/** Returns a function that gives the book of the current tokens. Each list is checked once, and the first one now. */
export function tokenBooks(tokens: GatewayOptions['tokens']): () => TokenBook {
  if (typeof tokens !== 'function') {
    if (tokens?.length === 0) throw new AnnalsError('INVALID', 'tokens: List at least one token.');
    const book = bookOf(tokens ?? []);
    return () => book;
  }
  let list = tokens();
  let book = bookOf(list);
  return () => {
    const latest = tokens();
    if (latest !== list) [book, list] = [bookOf(latest), latest];
    return book;
  };
}
