import type { Fields } from '../../text/index.ts';
import { escaped, findCredentials } from './find.ts';
import type { CredentialRule } from './names.ts';
import { hasPlaceholder, isPlaceholder, WITHHELD, withheld } from './placeholders.ts';
import { type Credential, placeholdersIn, valueAt, withheldFields } from './places.ts';
import { BLANK, sectionsIn } from './sections.ts';

/** How the API server begins a diff: in unified form, or as a Go structure. */
const DIFF = /\n(?:@@ |\s*&?\w+\.\w+\{|[-+]\s)/;

/** Groups items by name, keeping their order. */
function groupBy<T>(items: readonly T[], nameOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) if (!groups.get(nameOf(item))?.push(item)) groups.set(nameOf(item), [item]);
  return groups;
}

function placeOf({ field, name }: Credential): string {
  return `${field} ${name}`;
}

/** The credentials, each under an id that stays the same from one version of their object to the next. */
export function byId(credentials: readonly Credential[]): Map<string, Credential> {
  const groups = [...groupBy(credentials, placeOf)];
  return new Map(groups.flatMap(([place, group]) => group.map((one, index) => [`${place} ${index}`, one] as const)));
}

/** A copy of the object with other text in place of its credentials. Parts without credentials are not copied. */
export function replaceCredentials<T>(
  object: T,
  credentials: readonly Credential[],
  textFor: (credential: Credential) => string,
): T {
  const rewrite = (value: unknown, within: readonly Credential[], depth: number): unknown => {
    if (typeof value === 'string') {
      const parts = within.map((one, index) => value.slice(within[index - 1]?.end ?? 0, one.start) + textFor(one));
      return parts.join('') + value.slice(within.at(-1)!.end);
    }
    const groups = groupBy(within, ({ path }) => String(path[depth]));
    const part = (step: string, old: unknown): unknown =>
      groups.has(step) ? rewrite(old, groups.get(step)!, depth + 1) : old;
    if (Array.isArray(value)) return value.map((item, index) => part(String(index), item));
    return Object.fromEntries(Object.entries(value as Fields).map(([name, old]) => [name, part(name, old)]));
  };
  return credentials.length === 0 ? object : (rewrite(object, credentials, 0) as T);
}

/** The object with its credentials withheld. Existing placeholders stay as they are. */
export function mask<T>(object: T, rule: CredentialRule): T {
  const found = findCredentials(object, rule);
  return replaceCredentials(object, found, ({ value }) => (isPlaceholder(value) ? value : withheld(1)));
}

/** Withholds the credentials in two versions of an object. A placeholder differs only if its credential did. */
export function maskPair<T>(before: T, after: T, rule: CredentialRule): [before: T, after: T] {
  const [old, current] = [findCredentials(before, rule), findCredentials(after, rule)];
  const earlier = byId(old);
  const changed = [...byId(current)].filter(([id, { value }]) => earlier.has(id) && earlier.get(id)!.value !== value);
  const isChanged = new Set(changed.map(([, credential]) => credential));
  return [
    replaceCredentials(before, old, () => withheld(1)),
    replaceCredentials(after, current, (credential) => withheld(isChanged.has(credential) ? 2 : 1)),
  ];
}

/**
 * Removes an object's credentials from a message about it, such as an API server's refusal. A diff in the message is
 * dropped, because a diff may quote a value in pieces.
 */
export function scrub(message: string, object: unknown, rule: CredentialRule): string {
  const values = findCredentials(object, rule).flatMap(({ value }) => [value, escaped(value)]);
  const longestFirst = [...new Set(values)].sort((a, b) => b.length - a.length);
  const kept = values.length > 0 ? message.split(DIFF, 1)[0]! : message;
  return longestFirst.reduce((text, value) => text.replaceAll(value, WITHHELD), kept);
}

/** The credentials by their place and section. `rest` is their object with a {@link BLANK} for each. */
function bySection(credentials: readonly Credential[], rest: unknown): Map<string, Credential[]> {
  const sections = new Map<Credential, string | undefined>();
  for (const ofText of groupBy(credentials, ({ path }) => JSON.stringify(path)).values()) {
    const found = sectionsIn(valueAt(rest, ofText[0]!.path) as string);
    for (const [index, credential] of ofText.entries()) sections.set(credential, found[index]);
  }
  return groupBy(credentials, (credential) => `${placeOf(credential)} ${sections.get(credential)}`);
}

/** What {@link keepLive} made of a stored object. */
export interface Completed<T> {
  object: T;
  /** The fields that took a credential from the live object. */
  kept: string[];
  /** The fields for which the live object has no credential. Unless this is empty, never send `object` to a cluster. */
  missing: string[];
}

/** Puts the live object's credentials in the places of a stored object's placeholders. */
export function keepLive<T>(stored: T, live: unknown, rule: CredentialRule): Completed<T> {
  const wanted = placeholdersIn(stored);
  const offered = findCredentials(live, rule).filter(({ value }) => !hasPlaceholder(value));
  const [storedRest, liveRest] = [
    replaceCredentials(stored, wanted, () => BLANK),
    replaceCredentials(live, offered, () => BLANK),
  ];
  const offers = bySection(offered, liveRest);
  const values = new Map<Credential, string>();
  for (const [place, group] of bySection(wanted, storedRest)) {
    const candidates = offers.get(place) ?? [];
    if (candidates.length !== group.length) continue;
    // Credentials with the same name and place can be told apart only by the text around them.
    const isAlike = ({ path }: Credential, at: number): boolean =>
      valueAt(storedRest, path) === valueAt(liveRest, candidates[at]!.path);
    if (group.length === 1 || group.every(isAlike)) group.forEach((one, at) => values.set(one, candidates[at]!.value));
  }
  const object = replaceCredentials(stored, wanted, (one) => values.get(one) ?? one.value);
  return { object, kept: [...new Set([...values.keys()].map(({ field }) => field))], missing: withheldFields(object) };
}
