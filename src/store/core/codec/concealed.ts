import { isFields } from '../../../text/index.ts';
import type { Ciphertext, Keyring } from './keyring.ts';

/** How a value with secret parts is stored. The writer decides which parts those are. */
export interface Concealment {
  /**
   * The value as anyone may read it: the same shape, with other text in place of each secret. The strings in which the
   * value differs from this are encrypted. If there are none, no key is needed.
   */
  shown: unknown;
  /**
   * Release 0.1.0 would take `shown` for the real value. It is given `shown` with this top-level field emptied, which
   * must make the value unfit for use. Without this option, that release is given no value at all.
   */
  blank?: string | undefined;
  /** The secrets as they were stored at this same path, for a writer that may lack their key. */
  secrets?: Ciphertext | undefined;
}

/** The envelope's field `concealed`. It has `shown`, or else `blanked`, which completes the envelope's `value`. */
export interface ConcealedPart {
  shown?: unknown;
  blanked?: Record<string, unknown>;
  /** The secret strings, in the shape that {@link overlayOf} gives, encrypted. */
  secrets?: Ciphertext | undefined;
}

const shownForms = new WeakMap<object, unknown>();

/**
 * The form of a concealed value that anyone may see, or undefined for any other value. The lookup goes by object
 * identity, so it works for the values of entries, events and differences, but not for a copy.
 */
export function shownForm(value: unknown): unknown {
  return shownForms.get(value as object);
}

export function rememberShown(value: unknown, shown: unknown): void {
  if (typeof value === 'object' && value !== null) shownForms.set(value, shown);
}

/** The strings in which `whole` differs from `shown`, each under the field names and list indexes that lead to it. */
function overlayOf(shown: unknown, whole: unknown): unknown {
  if (shown === whole) return undefined;
  if (typeof whole !== 'object' || whole === null) return whole;
  const parts = Object.entries(whole)
    .map(([name, part]) => [name, overlayOf((shown as Record<string, unknown>)[name], part)])
    .filter(([, part]) => part !== undefined);
  return parts.length > 0 ? Object.fromEntries(parts) : undefined;
}

function withOverlay(shown: unknown, overlay: unknown): unknown {
  if (!isFields(overlay)) return overlay;
  const merged = (name: string | number, part: unknown): unknown =>
    Object.hasOwn(overlay, name) ? withOverlay(part, overlay[name]) : part;
  if (Array.isArray(shown)) return shown.map((item, index) => merged(index, item));
  return Object.fromEntries(Object.entries(shown as object).map(([name, part]) => [name, merged(name, part)]));
}

/** The fields that hold a concealed value in its envelope. */
export function conceal(
  whole: unknown,
  { shown, blank, secrets }: Concealment,
  encrypt: (overlay: unknown) => Ciphertext,
): { value?: unknown; concealed: ConcealedPart } {
  const overlay = secrets ? undefined : overlayOf(shown, whole);
  if (overlay !== undefined) secrets = encrypt(overlay);
  if (blank === undefined || !isFields(shown)) return { concealed: { shown, secrets } };
  if (shown[blank] === undefined) return { value: shown, concealed: { blanked: {}, secrets } };
  return { value: { ...shown, [blank]: '' }, concealed: { blanked: { [blank]: shown[blank] }, secrets } };
}

/**
 * The form of a stored value that anyone may see. An outside edit may have put a long text or list in place of an object,
 * and spreading that would make a field of each character or item.
 */
export function shownIn(stored: unknown, { shown, blanked }: ConcealedPart): unknown {
  return isFields(blanked) ? { ...(isFields(stored) && stored), ...blanked } : shown;
}

/** Reads a concealed value from its envelope. Without the key to its secrets, that is the form that anyone may see. */
export function reveal(
  stored: unknown,
  part: ConcealedPart,
  keyring: Keyring,
  decrypt: (secrets: Ciphertext) => unknown,
): { value: unknown; concealed: Concealment } {
  const { blanked, secrets } = part;
  const shown = shownIn(stored, part);
  const value = secrets && keyring.has(secrets.key) ? withOverlay(shown, decrypt(secrets)) : shown;
  return { value, concealed: { shown, blank: isFields(blanked) ? Object.keys(blanked)[0] : undefined, secrets } };
}
