import type { HttpLibrary, RequestContext } from '@kubernetes/client-node';
import type { HttpClient } from './http/client.ts';
import { isRecord } from './objects.ts';

/** A class of `@kubernetes/client-node`, such as `CoreV1Api`. */
export type LibraryApi<T> = new (configuration: never) => T;

/** The wire names that the library's models spell with a leading underscore. */
const RESERVED = new Set(['from', 'default', 'enum', 'continue', 'int']);

/**
 * The library drops a field given by its wire name, which turns a NetworkPolicy's `from` into "admit everyone".
 * This adds its spelling of such fields, hidden from enumeration so that maps such as labels gain no keys.
 */
function withModelNames(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withModelNames);
  if (!isRecord(value) || Object.getPrototypeOf(value) !== Object.prototype) return value;
  const copy = Object.fromEntries(Object.entries(value).map(([name, field]) => [name, withModelNames(field)]));
  for (const [name, field] of Object.entries(copy)) {
    const alias = RESERVED.has(name) ? `_${name}` : name.startsWith('x-kubernetes-') && name.replaceAll('-', '_');
    if (alias && !(alias in copy)) Object.defineProperty(copy, alias, { value: field });
  }
  return copy;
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
      body: typeof body === 'string' ? Buffer.from(body) : undefined,
      signal: request.getSignal() as AbortSignal | undefined,
    });
    const content = { text: async () => text, binary: async () => Buffer.from(text) };
    return new ResponseContext(status, headers as Record<string, string>, content);
  };
  const httpApi: HttpLibrary = wrapHttpLibrary({ send });
  // Only the path of each URL is used; the HTTP client knows the server.
  const baseServer = new ServerConfiguration('https://cluster.invalid', {});
  return new Proxy(new Api(createConfiguration({ baseServer, httpApi }) as never), {
    get(api, name) {
      const member: unknown = Reflect.get(api, name);
      if (typeof member !== 'function' || name === 'constructor') return member;
      return (request: unknown, ...rest: unknown[]): unknown => member.call(api, withModelNames(request), ...rest);
    },
  });
}
