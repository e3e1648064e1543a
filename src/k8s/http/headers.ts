import type { OutgoingHttpHeaders } from 'node:http';
import { AnnalsError } from '../../errors/index.ts';
import type { Impersonation } from '../config/rest-config.ts';

/** Node sends a header's characters as single bytes, while the server reads UTF-8. */
function headerValue(text: string): string {
  // The server ignores an empty name, which would leave the caller with its own privileges.
  if (typeof text !== 'string' || text.trim() === '' || /\p{Cc}/u.test(text)) {
    const name = JSON.stringify(text);
    throw new AnnalsError('INVALID', `Cannot impersonate ${name}: give a name, without control characters.`);
  }
  return Buffer.from(text).toString('latin1');
}

/** The headers that make a request on behalf of someone else. */
export function impersonationHeaders({ user, groups = [], uid, extra = {} }: Impersonation): OutgoingHttpHeaders {
  const headers: OutgoingHttpHeaders = { 'impersonate-user': headerValue(user) };
  if (groups.length > 0) headers['impersonate-group'] = groups.map(headerValue);
  if (uid) headers['impersonate-uid'] = headerValue(uid);
  for (const [name, values] of Object.entries(extra)) {
    headers[`impersonate-extra-${encodeURIComponent(name)}`] = values.map(headerValue);
  }
  return headers;
}

/** The texts in a `Warning` header, which looks like `299 - "text", 299 - "text"`. */
export function parseWarnings(header: string | undefined): string[] {
  if (!header) return [];
  const quoted = Buffer.from(header, 'latin1')
    .toString()
    .matchAll(/299 \S+ "((?:[^"\\]|\\.)*)"/g);
  return Array.from(quoted, ([, text = '']) => text.replaceAll(/\\(.)/g, '$1'));
}
