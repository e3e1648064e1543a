import { decodeText } from '../../text/bytes.ts';
import { InputError, readJson } from '../../text/index.ts';
import { RequestError } from '../problem.ts';

/** Reads a request's body as JSON, whatever its content type. A body of more than `limit` bytes is refused. */
export async function readBody(request: Request, limit: number): Promise<unknown> {
  return parseBody(await readBodyText(request, limit));
}

export function parseBody(text: string): unknown {
  return aboutBody(() => readJson(text, 'body'));
}

/** As {@link readBody}, for a body of any text. */
export async function readBodyText(request: Request, limit: number): Promise<string> {
  const tooLarge = (): RequestError =>
    new RequestError('TOO_LARGE', `body: A request's body may have ${limit} bytes. Split the value.`, {
      field: 'body',
    });
  if (Number(request.headers.get('content-length')) > limit) throw tooLarge();
  const chunks: Uint8Array[] = [];
  let size = 0;
  // Cancelling would cut the connection before the refusal is sent.
  for await (const chunk of request.body?.values({ preventCancel: true }) ?? []) {
    if ((size += (chunk as Uint8Array).length) > limit) throw tooLarge();
    chunks.push(chunk as Uint8Array);
  }
  return aboutBody(() => decodeText(Buffer.concat(chunks), 'body'));
}

function aboutBody<T>(read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw error instanceof InputError ? new RequestError(error.code, error.message, { field: 'body' }) : error;
  }
}
