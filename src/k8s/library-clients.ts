import type { HttpLibrary, RequestContext } from '@kubernetes/client-node';
import { isFields } from '../text/index.ts';
import type { HttpClient } from './http/client.ts';
import { unwrapIntegers, wrapInteger, wrapIntegersInJson } from './library-integers.ts';

/** A class of `@kubernetes/client-node`, such as `CoreV1Api`. */
export type LibraryApi<T> = new (configuration: never) => T;

/** The wire names that the library's models spell with a leading underscore. */
const RESERVED = new Set(['from', 'default', 'enum', 'continue', 'int']);

/**
 * The library drops a field that is given by its wire name, which turns a NetworkPolicy's `from` into "admit everyone".
 * This adds such fields under the library's names too. They are not enumerable, so maps such as labels gain no keys.
 * Large integers are wrapped as strings.
 */
function withModelNames(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withModelNames);
  if (!isFields(value) || Object.prototype.toString.call(value) !== '[object Object]') return wrapInteger(value);
  const copy = Object.fromEntries(Object.entries(value).map(([name, field]) => [name, withModelNames(field)]));
  for (const [name, field] of Object.entries(copy)) {
    const alias = RESERVED.has(name) ? `_${name}` : name.startsWith('x-kubernetes-') && name.replaceAll('-', '_');
    if (alias && !(alias in copy)) Object.defineProperty(copy, alias, { value: field });
  }
  return copy;
}

function isJson(contentType = ''): boolean {
  return /^application\/([\w-]+\+)?json\b|^application\/apply-patch\+yaml/.test(contentType);
}

/** The library prints each body as JSON, even one that it calls YAML. Parsing it lets `HttpClient` encode it safely. */
function contentOf(body: string, contentType: string | undefined): unknown {
  return isJson(contentType) ? unwrapIntegers(JSON.parse(body)) : Buffer.from(body);
}

/** One of the library's generated clients, sending through `http`. The library is loaded only here, on first use. */
export async function createLibraryClient<T extends object>(Api: LibraryApi<T>, http: HttpClient): Promise<T> {
  const { createConfiguration, ResponseContext, ServerConfiguration, wrapHttpLibrary } =
    await import('@kubernetes/client-node');
  const send = async (request: RequestContext): Promise<InstanceType<typeof ResponseContext>> => {
    const { pathname, search } = new URL(request.getUrl());
    const body: unknown = request.getBody();
    const { status, headers, text } = await http.send({
      method: request.getHttpMethod(),
      path: pathname + search,
      headers: Object.fromEntries(
        Object.entries(request.getHeaders()).map(([name, value]) => [name.toLowerCase(), value]),
      ),
      body: typeof body === 'string' ? contentOf(body, request.getHeaders()['Content-Type']) : undefined,
      signal: request.getSignal() as AbortSignal | undefined,
    });
    const content = {
      text: async () => (isJson(headers['content-type']) ? wrapIntegersInJson(text) : text),
      binary: async () => Buffer.from(text),
    };
    return new ResponseContext(status, headers as Record<string, string>, content);
  };
  const httpApi: HttpLibrary = wrapHttpLibrary({ send });
  // Only the path of each URL is used; the HTTP client knows the server.
  const baseServer = new ServerConfiguration('https://cluster.invalid', {});
  return new Proxy(new Api(createConfiguration({ baseServer, httpApi }) as never), {
    get(api, name) {
      const member: unknown = Reflect.get(api, name);
      if (typeof member !== 'function' || name === 'constructor') return member;
      return (request: unknown, ...rest: unknown[]): unknown => {
        const result: unknown = member.call(api, withModelNames(request), ...rest);
        return result instanceof Promise ? result.then(unwrapIntegers) : result;
      };
    },
  });
}
