import { meetsRequirement, parseRequirements } from '../../query/index.ts';

/** Tells whether a text in lower case holds every word of a search. */
export function searchTest(search = ''): (text: string) => boolean {
  const words = search.toLowerCase().split(/\s+/);
  return (text) => words.every((word) => text.includes(word));
}

/** Tells whether labels satisfy a Kubernetes label selector. Undefined if the selector is malformed. */
export function labelTest(selector = ''): ((labels: ReadonlyMap<string, string>) => boolean) | undefined {
  try {
    const requirements = parseRequirements(selector);
    return (labels) => requirements.every((requirement) => meetsRequirement(labels.get(requirement.key), requirement));
  } catch {
    return undefined;
  }
}
