import { AnnalsError } from '../errors/index.ts';
import type { Selection } from '../keys/index.ts';
import { parseRequirements } from './labels.ts';
import { type QueryOptions, refuseMisspelt } from './options.ts';
import type { Condition, LabelRequirement } from './tree.ts';
import { parseConditions } from './where.ts';

// A variable that was never set leaves an empty path, condition or value behind, and each of those selects more than
// was meant. Calls that destroy something refuse them.

function invalid(message: string): AnnalsError {
  return new AnnalsError('INVALID', message);
}

/** Refuses the empty path, and a path whose last segment is empty. */
export function checkIntendedPath(path: string): void {
  if (path.trim() === '') throw invalid("The path is empty. To mean every record, write '*'.");
  if (/\/\s*$/.test(path)) {
    const whole = path.trimEnd().slice(0, -1);
    throw invalid(`The path ${path} ends in an empty segment. To mean every record under it, write ${whole}.`);
  }
}

function isEmpty(option: unknown): boolean {
  if (typeof option === 'string') return option.trim() === '';
  if (Array.isArray(option)) return option.length === 0 || option.some(isEmpty);
  return typeof option !== 'function' && Object.keys(option ?? {}).length === 0;
}

/** Whether a requirement is `a!=` or `a notin ()`, which nearly every record meets. */
function excludesNothing(requirement: LabelRequirement): boolean {
  return requirement.type === 'in' && requirement.negated && requirement.values.join() === '';
}

/** Whether a condition is `a!=`, `a>`, `a>=`, `a!~` or `a=~*`, which nearly every record meets. */
function comparesWithNothing(condition: Condition): boolean {
  if (condition.type === 'matches')
    return condition.negated ? condition.text === '' : /(^|\|)\*+($|\|)/.test(condition.text);
  if (condition.type !== 'compare' || condition.quoted) return false;
  return condition.text === '' && ['!=', '>', '>='].includes(condition.operator);
}

/** Refuses a selection or a query that an unset variable may have widened. */
export function checkIntended(selection: Selection, query: QueryOptions<never>): void {
  for (const part of [selection].flat()) if (typeof part === 'string') checkIntendedPath(part);
  refuseMisspelt(query);
  const { labels, where } = query;
  // An option that is present but undefined counts as empty, unless the other option narrows the selection.
  const isGiven = (option: keyof QueryOptions): boolean =>
    labels === undefined && where === undefined ? option in query : query[option] !== undefined;
  const empty = 'is empty, and would choose every record. To mean that, leave it out.';
  const open = 'compares with nothing, and would choose nearly every record.';
  if (isGiven('labels')) {
    if (isEmpty(labels)) throw invalid(`The label selector ${empty}`);
    if (parseRequirements(labels).some(excludesNothing)) throw invalid(`The label selector ${open}`);
  }
  if (isGiven('where') && typeof where !== 'function') {
    if (isEmpty(where)) throw invalid(`The condition ${empty}`);
    if (parseConditions(where).some(comparesWithNothing)) {
      throw invalid(`The condition ${open} To mean the empty text, write "".`);
    }
  }
}

/** Refuses a query in a call that takes none. Ignoring it would change records that the caller meant to spare. */
export function refuseQuery(call: string, options: object): void {
  refuseMisspelt(options);
  const { labels, where }: QueryOptions = options;
  if (labels !== undefined || where !== undefined) {
    throw invalid(`${call} takes neither where nor labels. Name the records by their paths.`);
  }
}
