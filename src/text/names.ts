const MOST_NAMED = 5;

/** Names the first few, and counts the rest. */
export function listNames(names: Iterable<string>): string {
  const all = [...new Set(names)];
  return all.length > MOST_NAMED + 1
    ? `${all.slice(0, MOST_NAMED).join(', ')} and ${all.length - MOST_NAMED} more`
    : all.join(', ');
}
