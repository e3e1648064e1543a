import { AnnalsError } from '../../errors/index.ts';
import type { Selection } from '../../keys/index.ts';
import type { QueryOptions } from '../options.ts';

// A variable that was never set leaves an empty path, condition or value behind, and each of those selects more than
// was meant. Calls that destroy something refuse them.

const QUOTED = /"[^"]*"|'[^']*'/g;
/** A comparison with nothing, which nearly every record meets. */
const OPEN_ENDED = /(?:!=|>=?|\bnotin\s*\(\s*\))\s*(?:,|$)/;

function invalid(message: string): AnnalsError {
  return new AnnalsError('INVALID', message);
}

/** Refuses the empty path, and one whose last segment is empty. */
export function checkIntendedPath(path: string): void {
  if (path.trim() === '') throw invalid("The path is empty. To mean every record, write '*'.");
  if (/\/\s*$/.test(path)) {
    const whole = path.trimEnd().slice(0, -1);
    throw invalid(`The path ${path} ends in an empty segment. To mean every record under it, write ${whole}.`);
  }
}

function isEmpty(condition: unknown): boolean {
  if (typeof condition === 'string') return condition.trim() === '';
  if (Array.isArray(condition)) return condition.length === 0 || condition.some(isEmpty);
  return typeof condition !== 'function' && Object.keys(condition ?? {}).length === 0;
}

/** Refuses a selection or a query that an unset variable may have widened. */
export function checkIntended(selection: Selection, query: QueryOptions<never>): void {
  for (const part of [selection].flat()) if (typeof part === 'string') checkIntendedPath(part);
  const isNarrowed = query.labels !== undefined || query.where !== undefined;
  for (const [option, name] of [
    ['labels', 'label selector'],
    ['where', 'condition'],
  ] as const) {
    const condition = query[option];
    if (condition === undefined && (isNarrowed || !(option in query))) continue;
    if (isEmpty(condition)) {
      throw invalid(`The ${name} is empty, and would choose every record. To mean that, leave it out.`);
    }
    if ([condition].flat().some((text) => typeof text === 'string' && OPEN_ENDED.test(text.replace(QUOTED, '""')))) {
      const remedy = option === 'where' ? ' To mean the empty text, write "".' : '';
      throw invalid(`The ${name} compares with nothing, and would choose nearly every record.${remedy}`);
    }
  }
}

/** For a call that takes no query. Ignoring one would change records that the caller meant to spare. */
export function refuseQuery(call: string, options: object): void {
  const { labels, where }: QueryOptions = options;
  if (labels !== undefined || where !== undefined) {
    throw invalid(`${call} takes neither where nor labels. Name the records by their paths.`);
  }
}
