/** A text that sorts `web-9` before `web-10`. Comparing such texts is several times faster than using a collator. */
export function sortable(text: string): string {
  return text.toLowerCase().replaceAll(/\d+/g, (digits) => digits.padStart(12, '0'));
}

/** Orders two texts by their characters' codes. */
export function compareTexts(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}
