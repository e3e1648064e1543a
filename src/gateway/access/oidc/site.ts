import { createHash } from 'node:crypto';
import { parse, serialize } from 'hono/utils/cookie';
import { AnnalsError } from '../../../errors/index.ts';
import type { OidcOptions } from '../../options.ts';
import { isPrivate } from '../addresses.ts';

/** Browsers keep no cookie for longer. */
const LONGEST_SECONDS = 400 * 86_400;

/** The address at which people open the page, and the cookies that belong to it. */
export class Site {
  readonly #publicUrl: URL | undefined;
  readonly #basePath: string;
  readonly #name: string;

  constructor({ publicUrl, issuer, clientId }: OidcOptions, basePath: string) {
    this.#publicUrl = publicUrl === undefined ? undefined : parsePublicUrl(publicUrl);
    this.#basePath = basePath;
    // Cookies go by the host name alone, so two gateways on one host need different names.
    const gateway = JSON.stringify([issuer, clientId, this.#publicUrl?.pathname ?? `${basePath}/`]);
    this.#name = `annals-${createHash('sha256').update(gateway).digest('hex').slice(0, 8)}`;
  }

  /** The public URL of a path under the page. */
  urlOf(request: Request, path = ''): URL {
    return new URL(path, this.#publicUrl ?? new URL(`${this.#basePath}/`, request.url));
  }

  /** The value of a cookie. `purpose` tells the gateway's cookies apart. */
  cookie(request: Request, purpose: string): string | undefined {
    const name = this.#nameOf(request, purpose);
    return parse(request.headers.get('cookie') ?? '', name)[name];
  }

  /** A `Set-Cookie` header. With 0 seconds, it removes the cookie. */
  setCookie(request: Request, purpose: string, value: string, seconds: number, sameSite: 'Strict' | 'Lax'): string {
    const secure = this.urlOf(request).protocol === 'https:';
    const maxAge = Math.min(Math.ceil(seconds), LONGEST_SECONDS);
    return serialize(this.#nameOf(request, purpose), value, { path: '/', httpOnly: true, secure, sameSite, maxAge });
  }

  /**
   * The ticket in a request's session cookie, unless another site made the browser send it. SameSite does not stop a
   * sibling host of the same domain. A request with an `Origin` has passed the gateway's check of origins already.
   */
  ticketOf(request: Request): string | undefined {
    const isForeign = ['same-site', 'cross-site'].includes(request.headers.get('sec-fetch-site') ?? '');
    return isForeign && !request.headers.has('origin') ? undefined : this.cookie(request, 'session');
  }

  /** A browser lets no other host set a cookie whose name begins with `__Host-`. */
  #nameOf(request: Request, purpose: string): string {
    return `${this.urlOf(request).protocol === 'https:' ? '__Host-' : ''}${this.#name}-${purpose}`;
  }
}

/** The page's address, with a slash at its end. */
export function parsePublicUrl(text: string): URL {
  const url = URL.parse(text);
  if (url && isPrivate(url) && !url.search && !url.hash) return new URL(url.pathname.replace(/\/*$/, '/'), url.origin);
  throw new AnnalsError(
    'INVALID',
    `${JSON.stringify(text)} is not a public URL. Give the page's https address, such as https://annals.example.com.`,
  );
}
