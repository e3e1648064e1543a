import type { MissingNamespace, Unrecorded } from '../events/index.ts';
import { listNames } from '../text/index.ts';

/** Kinds whose recording began within this time of each other began together, as in one first sync. */
const TOGETHER_MS = 120_000;

function isAlike(a: Unrecorded, b: Unrecorded): boolean {
  const isNear = (end: 'from' | 'to'): boolean =>
    a[end] === b[end] || Math.abs(Date.parse(a[end] ?? '') - Date.parse(b[end] ?? '')) < TOGETHER_MS;
  return a.reason === b.reason && isNear('from') && isNear('to');
}

/** Says what was not recorded, in one sentence for each reason and time. */
export function unrecordedSentences(parts: readonly Unrecorded[], format: (time: string) => string): string[] {
  const groups: Unrecorded[][] = [];
  for (const part of parts) {
    if (!groups.find(([first]) => isAlike(first!, part))?.push(part)) groups.push([part]);
  }
  return groups.map((alike) => {
    const { reason, forbidden } = alike[0]!;
    const times = (end: 'from' | 'to'): string[] => alike.flatMap((part) => part[end] ?? []).sort();
    const [from, to] = [times('from')[0], times('to').at(-1)];
    const when = from
      ? to
        ? ` from ${format(from)} to ${format(to)}`
        : ` since ${format(from)}`
      : to
        ? ` before ${format(to)}`
        : '';
    const names = listNames(alike.map(({ kind, path }) => kind ?? path));
    if (forbidden) return `Not shown${when}: ${reason} (${names}).`;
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
