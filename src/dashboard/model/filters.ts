import { messageOf } from '../../errors/index.ts';
import { meetsRequirement, parseRequirements } from '../../query/index.ts';

/** What is wrong with a label selector, as a sentence. Undefined if nothing is. */
export function selectorFault(selector = ''): string | undefined {
  try {
    parseRequirements(selector);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

/** Tells whether labels satisfy a Kubernetes label selector. Undefined if the selector is malformed. */
export function labelTest(selector = ''): ((labels: ReadonlyMap<string, string>) => boolean) | undefined {
  if (selectorFault(selector)) return undefined;
  const requirements = parseRequirements(selector);
  return (labels) => requirements.every((requirement) => meetsRequirement(labels.get(requirement.key), requirement));
}

/** A selector that also requires this label. A malformed selector is replaced. */
export function withLabel(selector: string | undefined, name: string, value: string): string {
  if (!selector?.trim() || selectorFault(selector)) return `${name}=${value}`;
  const isRequired = parseRequirements(selector).some(
    (each) => each.type === 'in' && !each.negated && each.key === name && each.values.join() === value,
  );
  return isRequired ? selector : `${selector},${name}=${value}`;
}
