import { printJson } from '../../text/index.ts';

/** A JSON response, of a value or of text that is JSON already. */
export function json(
  body: object | string,
  init: { status?: number; headers?: Record<string, string> } = {},
): Response {
  const bytes = Buffer.from(typeof body === 'string' ? body : printJson(body));
  const headers = { 'content-type': 'application/json', 'content-length': String(bytes.length), ...init.headers };
  return new Response(bytes, { status: init.status, headers });
}

/** A JSON response of `rest`, and under `name` a list whose items are JSON already. */
export function jsonWithList(name: string, items: readonly string[], rest: object): Response {
  const fields = printJson(rest).slice(1, -1);
  return json(`{"${name}":[${items.join(',')}]${fields && `,${fields}`}}`);
}
