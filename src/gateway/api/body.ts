import { messageOf } from '../../errors/index.ts';
import { invalid, RequestError } from '../problem.ts';

/** A request's body as JSON, whatever its content type. It stops reading at `limit` bytes. */
export async function readJson(request: Request, limit: number): Promise<unknown> {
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
  try {
    return JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(Buffer.concat(chunks)));
  } catch (error) {
    // The parser's message quotes the text, which may be a secret.
    const place = /at position \d+/.exec(messageOf(error))?.[0];
    throw invalid('body', `This is not JSON in UTF-8${place ? ` (${place})` : ''}. Send the record's value alone.`);
  }
}
