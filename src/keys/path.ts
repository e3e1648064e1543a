import { AnnalsError } from '../errors/index.ts';

/** In a path, stands for any one segment. A literal asterisk is written `~2A`. */
export const ANY = '*';

/** The segment that stands for "no Service", "no workload" or "no namespace". */
export const NONE = '-';

/** The longest path, in bytes after escaping. */
const MAX_PATH_BYTES = 2048;

const PLAIN = /^[A-Za-z0-9._:-]+$/;
/** Matches a path that needs no escaping and has no faults. */
const PLAIN_PATH = /^[A-Za-z0-9_:-][A-Za-z0-9._:-]*(\/[A-Za-z0-9_:-][A-Za-z0-9._:-]*)*$/;
const ALL_DOTS = /^\.+$/;
const UNSAFE_RUN = /[^A-Za-z0-9._:-]+/g;
const LONE_SURROGATE = /\p{Surrogate}/u;
const CONTROL = /\p{Cc}/u;
const utf8 = new TextEncoder();

function escapeBytes(text: string): string {
  return Array.from(utf8.encode(text), (byte) => `~${byte.toString(16).toUpperCase().padStart(2, '0')}`).join('');
}

/**
 * Writes any non-empty, well-formed string as one path segment. The escape is `~XX` rather than `%XX`,
 * because URL parsers undo percent-escaped dots.
 */
export function encodeSegment(segment: string): string {
  if (typeof segment !== 'string' || segment === '') {
    const found = segment === '' ? 'an empty string' : typeof segment;
    throw new AnnalsError('INVALID', `A key segment must be a non-empty string, not ${found}.`);
  }
  refuseOverlong(segment);
  if (PLAIN.test(segment)) return ALL_DOTS.test(segment) ? escapeBytes(segment) : segment;
  if (LONE_SURROGATE.test(segment)) {
    throw new AnnalsError('INVALID', `The key segment ${JSON.stringify(segment)} is not well-formed Unicode.`);
  }
  return segment.replace(UNSAFE_RUN, escapeBytes);
}

/** The inverse of {@link encodeSegment}. */
export function decodeSegment(segment: string): string {
  if (!segment.includes('~')) return segment;
  try {
    return decodeURIComponent(segment.replaceAll('%', '%25').replaceAll('~', '%'));
  } catch {
    throw new AnnalsError(
      'INVALID',
      `The segment ${JSON.stringify(segment)} has a bad escape. "~" starts a UTF-8 byte in hex; write a tilde as ~7E.`,
    );
  }
}

/** Refuses a path past {@link MAX_PATH_BYTES}. */
export function refuseOverlong(path: string): void {
  if (path.length > MAX_PATH_BYTES) {
    throw new AnnalsError('TOO_LARGE', `A path may have ${MAX_PATH_BYTES} bytes, and this has ${path.length}.`);
  }
}

/**
 * Splits a typed path into escaped segments, of which any may be {@link ANY}. A trailing slash is ignored,
 * and characters that a key would escape may be typed as they are. The empty path has no segments.
 */
export function parsePath(path: string): string[] {
  refuseOverlong(path);
  if (path === '') return [];
  if (PLAIN_PATH.test(path)) return path.split('/');
  const malformed = (why: string): AnnalsError =>
    new AnnalsError('INVALID', `The path ${JSON.stringify(path)} is malformed: ${why}.`);
  if (path.startsWith('/')) throw malformed('it starts with a slash. Start with the collection, as in pod/shop');
  if (CONTROL.test(path)) throw malformed('it holds a control character. Write such a byte as ~XX');
  const segments = (path.endsWith('/') ? path.slice(0, -1) : path).split('/').map((segment) => {
    if (segment === ANY) return segment;
    if (segment === '') throw malformed('it has an empty segment. Remove the doubled slash, or write * for any');
    if (segment.includes(ANY)) throw malformed('* must be a whole segment. Write a literal asterisk as ~2A');
    if (ALL_DOTS.test(segment)) throw malformed('a segment is only dots. Write each as ~2E');
    return encodeSegment(decodeSegment(segment));
  });
  refuseOverlong(segments.join('/'));
  return segments;
}

/** Whether `path` is, or lies under, the escaped segments of `pattern`. `shop` never matches `shop-2`. */
export function matchesPattern(pattern: readonly string[], path: string): boolean {
  let start = 0;
  for (const segment of pattern) {
    if (start > path.length) return false;
    const slash = path.indexOf('/', start);
    const end = slash === -1 ? path.length : slash;
    if (segment !== ANY && (end - start !== segment.length || !path.startsWith(segment, start))) return false;
    start = end + 1;
  }
  return true;
}

/** The last segment of a path, unescaped where it can be. */
export function nameOf(path: string): string {
  const last = path.slice(path.lastIndexOf('/') + 1);
  try {
    return decodeSegment(last);
  } catch {
    return last;
  }
}
