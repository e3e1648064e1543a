/** Stands for a credential while the text around it is read. */
export const BLANK = '\0';

const HEADING = /^\[[^\]]*\]+$/;
/** A brace with the word before it, a closing brace, or a credential. */
const TOKEN = /(?<![\w.-])([\w.-]+)["']?[ \t]?[:=]?[ \t]?\{|[{}\0]/g;

/**
 * The section of the file in which each {@link BLANK} lies. A section is made of the last `[heading]`, the lines above
 * that are indented less, and the braces that are open on the same line. This tells `db`'s password from `smtp`'s.
 */
export function sectionsIn(text: string): string[] {
  const sections: string[] = [];
  const above: { indent: number; line: string }[] = [];
  let heading = '';
  for (const whole of text.split('\n')) {
    const [line, indent] = [whole.trim(), whole.search(/\S/)];
    const isComment = /^(#|;|\/\/|$)/.test(line);
    if (HEADING.test(line)) heading = line;
    while (!isComment && above.length > 0 && above.at(-1)!.indent >= indent) above.pop();
    const braces: string[] = [];
    for (const [token, word = ''] of line.includes(BLANK) ? line.matchAll(TOKEN) : []) {
      if (token === BLANK)
        sections.push([heading, ...above.map((outer) => outer.line), ...braces.slice(-16)].join('\n'));
      else if (token === '}') braces.pop();
      else braces.push(word);
    }
    if (!isComment) above.push({ indent, line: line.slice(0, 200) });
  }
  return sections;
}
