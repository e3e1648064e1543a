import type { MissingNamespace, Unrecorded } from '../events/index.ts';
import { listNames } from '../text/index.ts';

/** Says what was not recorded, in one sentence for each reason. */
export function unrecordedSentences(parts: readonly Unrecorded[], format: (time: string) => string): string[] {
  return [...new Set(parts.map(({ reason }) => reason))].map((reason) => {
    const alike = parts.filter((part) => part.reason === reason);
    const times = (end: 'from' | 'to'): string[] => alike.flatMap((part) => part[end] ?? []).sort();
    const [from, to] = [alike.every((part) => part.from) && times('from')[0], times('to').at(-1)];
    const when = from
      ? to
        ? ` from ${format(from)} to ${format(to)}`
        : ` since ${format(from)}`
      : to
        ? ` before ${format(to)}`
        : '';
    const names = listNames(alike.map(({ kind, path }) => kind ?? path));
    return `Not ${alike.some(({ partial }) => !partial) ? '' : 'all was '}recorded${when}: ${reason} (${names}).`;
  });
}

/** Says that a namespace was not there. */
export function missingNamespaceSentence(
  { name, deleted }: MissingNamespace,
  format: (time: string) => string,
): string {
  if (deleted) return `The namespace ${name} was deleted at ${format(deleted)}.`;
  return `The cluster has had no namespace ${name}, as far back as history goes. Check the spelling.`;
}
