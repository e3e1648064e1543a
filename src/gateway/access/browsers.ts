import { isIP } from 'node:net';
import type { HonoRequest, MiddlewareHandler } from 'hono';
import { AnnalsError } from '../../errors/index.ts';
import type { GatewayOptions } from '../options.ts';
import { RequestError } from '../problem.ts';
import { parsePublicUrl } from './oidc/site.ts';

/** The page runs only its own files, talks only to its own origin, and cannot turn text into markup. */
const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  ...['script', 'style', 'img', 'connect'].map((kind) => `${kind}-src 'self'`),
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join('; ');

const PREFLIGHT = {
  'access-control-allow-methods': 'GET, POST, PUT, DELETE',
  'access-control-max-age': '600',
};

/** Tells browsers to trust each response's content type, and by default to cache nothing. */
export const protectiveHeaders: MiddlewareHandler = async (context, next) => {
  await next();
  const { headers } = context.res;
  headers.set('content-security-policy', CONTENT_SECURITY_POLICY);
  headers.set('x-content-type-options', 'nosniff');
  headers.set('referrer-policy', 'no-referrer');
  if (!headers.has('cache-control')) headers.set('cache-control', 'no-store');
};

/** HTTP/2 has no Host header. */
function hostOf(request: HonoRequest): string {
  return request.header('host') ?? new URL(request.url).host;
}

function hostnameOf(host: string): string | undefined {
  return URL.parse(`http://${host}`)?.hostname.replace(/^\[|]$/g, '');
}

/**
 * Refuses a request for a host name that is not allowed. A foreign page can point its own name at this machine, and
 * then counts as the same origin (DNS rebinding). That does not work with an IP address, so addresses pass.
 */
export function checkHost({ hosts = [], oidc }: Pick<GatewayOptions, 'hosts' | 'oidc'>): MiddlewareHandler {
  const publicHosts = oidc?.publicUrl === undefined ? [] : [parsePublicUrl(oidc.publicUrl).host];
  const names = [...hosts, ...publicHosts].map((host) => {
    const name = host.includes('/') ? undefined : hostnameOf(host);
    if (name) return name;
    throw new AnnalsError('INVALID', `${JSON.stringify(host)} is not a host name. Give one such as ops.example.com.`);
  });
  const allowed = new Set(['localhost', ...names]);
  return (context, next) => {
    const name = hostnameOf(hostOf(context.req)) ?? '';
    if (allowed.has(name) || allowed.has('*') || isIP(name) !== 0) return next();
    const message = `The gateway does not answer to the name ${JSON.stringify(name)}. Allow it with --allow-host.`;
    throw new RequestError('FORBIDDEN', message, { field: 'Host' });
  };
}

/** Refuses requests from pages of other origins. The listed origins are allowed, and get CORS headers. */
export function checkOrigin(origins: readonly string[] = []): MiddlewareHandler {
  const allowed = new Set(origins.map(parseOrigin));
  return async (context, next) => {
    const { req } = context;
    const origin = req.header('origin');
    if (origin === undefined || !allowed.has(origin)) {
      // A proxy may have rewritten Host, so the browser's Sec-Fetch-Site header counts too.
      const isOwn = URL.parse(origin ?? '')?.host === hostOf(req) || req.header('sec-fetch-site') === 'same-origin';
      if (origin === undefined || isOwn) return next();
      const message = `Pages of ${JSON.stringify(origin)} may not call the gateway. Allow them with --allow-origin.`;
      throw new RequestError('FORBIDDEN', message, { field: 'Origin' });
    }
    if (req.method === 'OPTIONS') {
      const asked = req.header('access-control-request-headers') ?? '';
      context.res = new Response(null, {
        status: 204,
        headers: { ...PREFLIGHT, 'access-control-allow-headers': asked },
      });
    } else await next();
    const { headers } = context.res;
    headers.set('access-control-allow-origin', origin);
    headers.set('access-control-allow-credentials', 'true');
    headers.set('access-control-expose-headers', 'ETag, Retry-After');
    headers.append('vary', 'Origin');
  };
}

function parseOrigin(text: string): string {
  const url = URL.parse(text);
  if (url && /^https?:$/.test(url.protocol) && url.pathname === '/' && !text.includes('*')) return url.origin;
  throw new AnnalsError(
    'INVALID',
    `${JSON.stringify(text)} is not an origin. Give one such as https://ops.example.com.`,
  );
}
