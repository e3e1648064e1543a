import { AnnalsError } from '../../../errors/index.ts';
import { isFields, parseJson, printJson } from '../../../text/index.ts';
import { reveal } from '../../core/codec/concealed.ts';
import { type Envelope, parseEnvelope } from '../../core/codec/envelope.ts';
import type { Ciphertext, Keyring } from '../../core/codec/keyring.ts';
import { unframe } from '../../journal/format/frame.ts';

// Reads a row's `stored` cell, which holds an envelope that is encrypted, concealed or large, for a query.

function envelopeIn(cell: Uint8Array): Envelope {
  const [bytes, body] = unframe(Buffer.from(cell));
  const envelope = parseEnvelope(bytes) ?? { annals: {} };
  if (!envelope.chunks || body.length === 0) return envelope;
  const content = parseJson(body.toString());
  if (!isFields(content)) throw new TypeError('The chunks of a large value must hold an object.');
  return { ...envelope, ...content };
}

/**
 * What is stored beside the value, as JSON. With `locked`, a holder of the key sees more than the row's `value`. A
 * damaged cell says nothing.
 */
export function factsInCell(cell: Uint8Array): string {
  try {
    const { annals, encrypted, concealed } = envelopeIn(cell);
    return printJson({ ...annals, locked: (encrypted ?? concealed?.secrets) !== undefined });
  } catch {
    return '{}';
  }
}

/** The value as a holder of this keyring sees it. It throws if the whole value needs a key that the keyring lacks. */
export function valueInCell(path: string, cell: Uint8Array, keyring: Keyring): unknown {
  try {
    return valueIn(envelopeIn(cell), path, keyring);
  } catch (error) {
    throw error instanceof AnnalsError ? error : new AnnalsError('CORRUPT', `The stored value of ${path} is damaged.`);
  }
}

function valueIn({ value, encrypted, concealed }: Envelope, path: string, keyring: Keyring): unknown {
  const decrypt = (ciphertext: Ciphertext): unknown => parseJson(keyring.decrypt(ciphertext, path));
  if (encrypted) return decrypt(encrypted);
  return concealed ? reveal(value, concealed, keyring, decrypt).value : value;
}
