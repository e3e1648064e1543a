/** Stands for a Secret's value. It is not base64, so a cluster refuses it if a mirrored Secret is applied back. */
export const WITHHELD = '<withheld>';

/** Matches the placeholder of a credential. The tag after the colon changes whenever the credential does. */
export const PLACEHOLDER: RegExp = /<(?:withheld|encrypted):[\da-f]{1,16}\??>/g;

const WHOLE = new RegExp(`^${PLACEHOLDER.source}$`);

export function isPlaceholder(text: string): boolean {
  return WHOLE.test(text);
}

/**
 * The placeholder of a credential that is not stored. The credential is the `count`th value that its place has held.
 * `unsure` marks the count as a guess.
 */
export function withheld(count: number, unsure = false): string {
  return `<withheld:${count}${unsure ? '?' : ''}>`;
}

/** The count in a {@link withheld} placeholder, or 0 for any other text. */
export function countOf(placeholder: string): number {
  return Number(/^<withheld:(\d+)/.exec(placeholder)?.[1] ?? 0);
}

/** Stands for a credential that is stored encrypted. `digest` must be keyed, and in hexadecimal. */
export function encrypted(digest: string): string {
  return `<encrypted:${digest.slice(0, 12)}>`;
}

export function hasPlaceholder(text: string): boolean {
  return text.search(PLACEHOLDER) !== -1;
}
