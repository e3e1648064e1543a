import { printJson } from '../../text/index.ts';

export function json(body: object, init: { status?: number; headers?: Record<string, string> } = {}): Response {
  const bytes = Buffer.from(printJson(body));
  const headers = { 'content-type': 'application/json', 'content-length': String(bytes.length), ...init.headers };
  return new Response(bytes, { status: init.status, headers });
}

/** The JSON of `rest`, plus a list under `name` whose items are already serialized. */
export function jsonWithList(name: string, items: readonly string[], rest: object): Buffer<ArrayBuffer> {
  const fields = printJson(rest).slice(1, -1);
  const parts = [`{"${name}":[`, ...items.flatMap((item, index) => (index === 0 ? item : [',', item]))];
  parts.push(`]${fields && `,${fields}`}}`);
  // Joining the parts first would make one more copy of them all.
  const bytes = Buffer.allocUnsafe(parts.reduce((sum, part) => sum + Buffer.byteLength(part), 0));
  parts.reduce((offset, part) => offset + bytes.write(part, offset), 0);
  return bytes;
}
