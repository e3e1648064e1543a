import { messageOf } from '../../errors/index.ts';
import { isSameJson } from '../../text/index.ts';
import { shownForm } from '../core/codec/concealed.ts';

/** An entry or an event that a user's function was given. */
interface Given {
  encrypted?: true;
  value?: unknown;
  previous?: unknown;
}

function hasDecryptedParts(value: unknown): boolean {
  const shown = shownForm(value);
  return shown !== undefined && !isSameJson(shown, value);
}

/**
 * What may be logged, and stored in the clear, of an error that a user's function threw. The error may quote the record
 * in any form, so its message is withheld if any of the record had been decrypted.
 */
export function failureMessage(thrown: unknown, { encrypted, value, previous }: Given = {}): string {
  if (encrypted) return 'It failed on an encrypted record.';
  if ([value, previous].some(hasDecryptedParts))
    return 'It failed on a record with encrypted credentials, which the error may quote.';
  return messageOf(thrown);
}
