import type { Unrecorded } from '../../events/index.ts';
import { BUILT_IN_KINDS, workloadSegment } from '../../kinds/index.ts';
import { fullNameOf, type Point } from '../../query/index.ts';
import type { Grant } from './grant.ts';
import type { Area } from './scope.ts';

// A path that a caller may not read is refused, or plainly missing from its permissions. These two limits lie inside
// paths that the caller may read, so an answer must name them, or it would pass for complete.

const WORKLOADS = BUILT_IN_KINDS.filter(({ root }) => root === 'deployment');

/** The kinds of workload that a caller may not see, under a path at which it sees others. */
function hiddenWorkloads(grant: Grant, path: string): Unrecorded[] {
  const [, namespace = '*'] = path.split('/');
  return WORKLOADS.filter(({ kind }) => !grant.allows(`deployment/${namespace}/*/${workloadSegment(kind, 'any')}`)).map(
    (kind) => ({ path, kind: fullNameOf(kind), reason: 'you may not list this kind', partial: true, forbidden: true }),
  );
}

/** Whether a read from this point on reaches into an earlier namespace of the same name. */
function reachesEarlier({ beginning }: Area, from: Point): boolean {
  if (!beginning?.rev) return false;
  return typeof from === 'number' ? from < beginning.rev : from.getTime() < beginning.time;
}

/**
 * The parts of a selection that are hidden from a caller although it may read their paths. `touches` says whether the
 * selection reaches a path, and `from` is the earliest point that is read, if that is not the present.
 */
export function hiddenParts(grant: Grant, touches: (path: string) => boolean, from: Point | undefined): Unrecorded[] {
  if (grant.unlimited) return [];
  const touched = (test: (area: Area) => boolean): Map<string, Area> =>
    new Map(
      grant.areas
        .filter(test)
        .map((area) => [area.pattern.join('/'), area] as const)
        .filter(([path]) => touches(path)),
    );
  const workloads = touched(({ workload }) => workload !== undefined);
  // Where a cluster-wide right covers the same records, nothing is hidden.
  const earlier = touched(
    (area) => from !== undefined && reachesEarlier(area, from) && !grant.allows(area.pattern.join('/'), 0),
  );
  return [
    ...[...workloads.keys()].flatMap((path) => hiddenWorkloads(grant, path)),
    ...[...earlier].map(([path, { beginning }]): Unrecorded => {
      const reason = 'an earlier namespace had this name, and its history needs the right cluster-wide';
      return { path, to: new Date(beginning!.time).toISOString(), reason, forbidden: true };
    }),
  ];
}
