import { createHash } from 'node:crypto';
import * as z from 'zod';
import { AnnalsError } from '../../errors/index.ts';
import { encodeSegment, parsePath } from '../../keys/path.ts';
import { acceptedBy } from '../api/parameters.ts';
import type { Permissions, Token } from '../options.ts';
import { firstIssue } from '../problem.ts';
import { Grant } from './grant.ts';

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

const tokensSchema = z.object({ tokens: z.array(tokenSchema).min(1, 'List at least one token.') });

/** Checks permissions by the rules for tokens. A refusal has the given code, and its message begins with `source`. */
export function parsePermissions(permissions: unknown, source: string, code: 'INVALID' | 'FAILED'): Permissions {
  const result = permissionsSchema.safeParse(permissions);
  if (result.success) return result.data;
  const { field, message } = firstIssue(result.error);
  throw new AnnalsError(code, `${source}${field && `: ${field}`}: ${message}`);
}

/** Checks a list of tokens from outside the program. A refusal names the field, and never quotes a token. */
export function parseTokens(tokens: unknown): Token[] {
  const result = tokensSchema.safeParse({ tokens });
  if (result.success) return result.data.tokens as Token[];
  const { field, message } = firstIssue(result.error);
  throw new AnnalsError('INVALID', `${field}: ${message}`);
}

function digest(token: string): string {
  return createHash('sha256').update(token).digest('hex');
}

/** Returns a function that finds a token's grant. It compares digests, so its timing reveals nothing of a token. */
export function tokenLookup(tokens: readonly Token[]): (token: string) => Grant | undefined {
  const grants = new Map<string, Grant>();
  for (const token of parseTokens(tokens)) {
    const hash = token.token === undefined ? token.sha256.toLowerCase() : digest(token.token);
    const duplicate = grants.get(hash);
    if (duplicate)
      throw new AnnalsError('INVALID', `${duplicate.name} and ${token.name} have the same token. Give each its own.`);
    grants.set(hash, new Grant(token));
  }
  return (token) => grants.get(digest(token));
}
