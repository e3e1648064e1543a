import { StringDecoder } from 'node:string_decoder';
import { AnnalsError } from '../../errors/index.ts';
import { parseJson } from '../../text/index.ts';

const MAX_BODY = 500 * 2 ** 20;
const MAX_LINE = 64 * 2 ** 20;
const NEWLINE = 0x0a;

function tooLarge(limit: number): AnnalsError {
  const advice = 'For a list, use a smaller pageSize.';
  return new AnnalsError('TOO_LARGE', `The Kubernetes API server sent over ${limit / 2 ** 20} MiB at once. ${advice}`);
}

/** A whole response body. */
export async function readResponseText(chunks: AsyncIterable<Buffer>): Promise<string> {
  const decoder = new StringDecoder();
  let [text, size] = ['', 0];
  for await (const chunk of chunks) {
    if ((size += chunk.length) > MAX_BODY) throw tooLarge(MAX_BODY);
    text += decoder.write(chunk);
  }
  return text + decoder.end();
}

/** The complete lines of each chunk. Every byte is scanned once, however many chunks a line spans. */
export async function* readLines(chunks: AsyncIterable<Buffer>): AsyncGenerator<string[]> {
  let partial: Buffer[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    const end = chunk.lastIndexOf(NEWLINE);
    if (end >= 0) {
      const text = Buffer.concat([...partial, chunk.subarray(0, end)]).toString();
      partial = [];
      size = 0;
      yield text.split('\n').filter(Boolean);
    }
    const rest = chunk.subarray(end + 1);
    if ((size += rest.length) > MAX_LINE) throw tooLarge(MAX_LINE);
    partial.push(rest);
  }
  if (size > 0) throw new AnnalsError('UNAVAILABLE', 'The Kubernetes API server stopped in the middle of an event.');
}

/** Parses what should be the API server's JSON. */
export function parseAnswer<T>(text: string): T {
  try {
    return parseJson(text) as T;
  } catch {
    // The parser's message quotes the text, which may be a Secret.
    const advice = 'Check that the address is the API server, not a proxy or a login page.';
    throw new AnnalsError('UNAVAILABLE', `The answer from Kubernetes is not JSON. ${advice}`);
  }
}
