import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';
import { countLines, InputError } from './input-error.ts';

/** A decoder for the text that begins with these bytes: UTF-8, unless a byte order mark says UTF-16. */
export function decoderFor(start: Uint8Array, { fatal = true } = {}): InstanceType<typeof TextDecoder> {
  return new TextDecoder(getBOMEncoding(start) ?? 'utf-8', { fatal });
}

/** Decodes UTF-8, or UTF-16 with a byte order mark. Other encodings are refused, since they would be misread. */
export function decodeText(bytes: Uint8Array, file: string): string {
  const refusal = (text: string, culprit: string): InputError => {
    const message = 'This is not UTF-8 text, nor UTF-16 with a byte order mark. Save it as UTF-8.';
    return new InputError([{ file, line: countLines(text, text.indexOf(culprit)) + 1, message }]);
  };
  let text: string;
  try {
    text = decoderFor(bytes).decode(bytes);
  } catch {
    throw refusal(decoderFor(bytes, { fatal: false }).decode(bytes), '\uFFFD');
  }
  if (text.includes('\0')) throw refusal(text, '\0');
  return text;
}
