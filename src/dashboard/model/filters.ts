type Labels = ReadonlyMap<string, string>;

const TERM = /^(!?)\s*([^\s=!(),]+)\s*(?:(==?|!=)\s*(.*)|\s(in|notin)\s*\((.*)\))?$/;
const COMMA_OUTSIDE_PARENTHESES = /,(?![^(]*\))/;

/** Tells whether a text in lower case holds every word of a search. */
export function searchTest(search = ''): (text: string) => boolean {
  const words = search.toLowerCase().split(/\s+/);
  return (text) => words.every((word) => text.includes(word));
}

/** Tells whether labels satisfy a Kubernetes label selector. Undefined if the selector is malformed. */
export function labelTest(selector = ''): ((labels: Labels) => boolean) | undefined {
  const terms = selector.split(COMMA_OUTSIDE_PARENTHESES).map((term) => term.trim());
  const tests = terms.filter(Boolean).map(termTest);
  return tests.includes(undefined) ? undefined : (labels) => tests.every((test) => test?.(labels));
}

function termTest(term: string): ((labels: Labels) => boolean) | undefined {
  const [, not, name, comparison, value, membership, members] = TERM.exec(term) ?? [];
  const operator = comparison ?? membership;
  if (name === undefined || (not && operator)) return undefined;
  if (!operator) return (labels) => labels.has(name) !== Boolean(not);
  const values = new Set<string | undefined>(members?.split(',').map((member) => member.trim()) ?? [value]);
  return (labels) => values.has(labels.get(name)) !== (operator === '!=' || operator === 'notin');
}
