/** `text` as one word of a POSIX shell command. */
export function shellWord(text: string): string {
  return /^[\w./:=@%+,-][\w./:=@%+,~-]*$/.test(text) ? text : `'${text.replaceAll("'", String.raw`'\''`)}'`;
}
