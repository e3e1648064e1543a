import type { Gap, SqlSource, Unrecorded } from '../../events/index.ts';
import type { Point } from '../../query/index.ts';
import { selectionOf } from './scope.ts';
import type { Place, Reading } from './source.ts';
import type { Span } from './span.ts';

/** What a query could not see of what it asked about. */
export type BlindSpots = Pick<SqlSource, 'stale' | 'gaps' | 'unrecorded'>;

const NONE: BlindSpots = { stale: [], gaps: [], unrecorded: [] };

function visiblePlaces({ viewer }: Reading, places: readonly Place[]): Place[] {
  return places.flatMap((place) => viewer?.narrow(place) ?? place);
}

function timeOf(point: Point | undefined): Date | undefined {
  return point instanceof Date ? point : undefined;
}

/** A time in the past that history still reaches. Staleness is otherwise told as it is now. */
function pastTimeOf(
  point: Point | undefined,
  { through }: Pick<Span, 'through'>,
  { tables }: Reading,
): Date | undefined {
  return through > tables.oldest ? timeOf(point) : undefined;
}

function asSeen({ viewer }: Reading, spots: BlindSpots): BlindSpots {
  if (!viewer) return spots;
  const gaps = spots.gaps.flatMap((gap) => viewer.gap(gap) ?? []);
  return { stale: viewer.stale(spots.stale), gaps, unrecorded: viewer.unrecorded(spots.unrecorded) };
}

/** The blind spots of some places at one point. */
export async function blindSpotsAt(
  reading: Reading,
  subjects: readonly Place[],
  at: Point | undefined,
): Promise<BlindSpots> {
  const { registry, signal } = reading;
  const places = visiblePlaces(reading, subjects);
  if (places.length === 0) return NONE;
  const [stale, unrecorded] = await Promise.all([
    registry.staleness(selectionOf(places), { at: timeOf(at), signal }),
    registry.unrecorded(selectionOf(places), { at, signal }),
  ]);
  return asSeen(reading, { stale, gaps: [], unrecorded });
}

/** The blind spots of some places in a span of history. */
export async function blindSpotsIn(reading: Reading, subjects: readonly Place[], span: Span): Promise<BlindSpots> {
  const { registry, tables, signal } = reading;
  const places = visiblePlaces(reading, subjects);
  if (places.length === 0) return NONE;
  const selection = selectionOf(places);
  const [start, end] = [timeOf(span.since), timeOf(span.until)];
  const at = pastTimeOf(span.until, span, reading);
  // Where history has been dropped, a gap says so, and what was recorded before then no longer matters.
  const since = span.after === tables.oldest && tables.oldest > 0 ? span.after : (span.since ?? 0);
  const until = span.through === tables.oldest ? span.through : span.until;
  const [stale, gaps, unrecorded] = await Promise.all([
    registry.staleness(selection, { at, signal }),
    tables.gaps(selection, span, at),
    registry.unrecorded(selection, { since, until, signal }),
  ]);
  const overlaps = ({ from, to }: Gap): boolean =>
    !(end && new Date(from) > end) && !(start && to && new Date(to) < start);
  return asSeen(reading, { stale, gaps: gaps.filter(overlaps), unrecorded });
}

/** The rows of the table `gaps`. */
export function rowsOfGaps(cluster: string, { gaps, unrecorded }: BlindSpots): unknown[][] {
  const ofGap = ({ paths, from, to, reason, trimmed }: Gap): unknown[][] =>
    paths.map((path) => [cluster, path, trimmed ? undefined : from, to, reason]);
  const ofPart = ({ path, from, to, reason }: Unrecorded): unknown[] => [cluster, path, from, to, reason];
  return [...distinct(gaps).flatMap(ofGap), ...unrecorded.map(ofPart)];
}

/** The items that differ from each one before them. */
export function distinct<T>(items: readonly T[]): T[] {
  return [...new Map(items.map((item) => [JSON.stringify(item), item])).values()];
}
