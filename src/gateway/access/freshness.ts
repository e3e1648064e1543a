import type { Gap, Staleness, Unrecorded } from '../../store/index.ts';
import { partsOf, stalenessFrom } from '../../store/internal.ts';
import type { Grant } from './grant.ts';

// A reason is free text, and may name the mirror's account or anything under the paths that it is about. A caller who
// may not see all of those paths is given one of these fixed reasons instead.
const STALE = 'the mirror is behind or not running';
const MISSING = 'the reason is withheld, since it also concerns what you may not see';
const TRIMMED = 'the history before this time was dropped';

/** The staleness of the paths that a caller may see. */
export function stalenessFor(grant: Grant, stale: readonly Staleness[]): Staleness[] {
  return stale.flatMap((one) => {
    const seen = partsOf(one).filter(({ path }) => grant.coveredUnder(path).length > 0);
    const parts = seen.map((part) => (grant.allows(part.path) ? part : { ...part, reason: STALE }));
    return parts.length === 0 ? [] : [stalenessFrom(one.collection, parts)];
  });
}

/** A gap, cut down to the paths that a caller may see. Undefined if there are none. */
export function gapFor<T extends Gap>(grant: Grant, gap: T): T | undefined {
  const time = Date.parse(gap.from);
  if (gap.paths.every((path) => grant.allows(path, time))) return gap;
  const paths = [...new Set(gap.paths.flatMap((path) => grant.coveredUnder(path, time)))];
  const reason = gap.trimmed ? TRIMMED : gap.to === undefined ? STALE : MISSING;
  return paths.length === 0 ? undefined : { ...gap, paths, reason, actor: undefined };
}

/** What was not recorded, of the paths that a caller may see. Undefined if there is nothing, so that JSON leaves it out. */
export function unrecordedFor(grant: Grant, parts: readonly Unrecorded[] = []): Unrecorded[] | undefined {
  const seen = parts.filter(({ path }) => grant.coveredUnder(path).length > 0);
  return seen.length > 0 ? seen : undefined;
}
