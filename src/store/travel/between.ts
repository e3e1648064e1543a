import type { Decoded } from '../codec/codec.ts';
import type { Stored } from '../codec/envelope.ts';
import type { Position } from '../cursor.ts';
import type { Engine } from '../engine.ts';
import type { Gap } from '../events.ts';
import { refuseLost } from '../journal/revision.ts';
import { detached } from '../journal/segment.ts';
import type { Selector } from '../query/selector.ts';
import type { Point } from '../query/time.ts';
import { scopeOf } from '../read/snapshot.ts';

/** A record as it stood at one point. */
export type Version = Decoded & { rev: number };

/** A record that was written between two points, as the selection sees it at each. */
export interface Touched {
  path: string;
  before: Version | undefined;
  after: Version | undefined;
}

/** The position of `point`, or else of the present. */
export async function positionOf(engine: Engine, point: Point | undefined, signal?: AbortSignal): Promise<Position> {
  const options = point instanceof Date ? { at: point } : { rev: point };
  return (await engine.journal.resolve({ ...options, signal })).position;
}

/**
 * The selected records that were written between two positions, in path order. `from` may be the later one. Only the
 * journal is read, so the cost follows the changes and not the size of the selection.
 */
export async function between(
  { context, journal }: Engine,
  selector: Selector,
  [from, to]: [Position, Position],
  signal?: AbortSignal,
): Promise<{ touched: Touched[]; gaps: Gap[] }> {
  const forwards = from.rev <= to.rev;
  const [early, late] = forwards ? [from, to] : [to, from];
  const ends = new Map<string, { first: Stored | undefined; last: Stored | undefined }>();
  const gaps: Gap[] = [];
  for await (const revisions of journal.read(early, late.rev, scopeOf(selector), signal)) {
    for (const revision of revisions) {
      refuseLost(revision);
      for (const gap of revision.gaps ?? []) {
        const paths = gap.paths.filter((path) => selector.touches(path));
        if (paths.length > 0) gaps.push({ ...gap, paths });
      }
      for (const { path, record, previous } of revision.changes) {
        const first = ends.has(path) ? ends.get(path)!.first : detached(previous);
        ends.set(path, { first, last: detached(record) });
      }
    }
  }

  const versionOf = async (stored: Stored | undefined): Promise<Version | undefined> => {
    if (!stored) return undefined;
    const { definition, aliases } = selector.match(stored.path)!;
    await context.codec.fetchChunks([stored], signal);
    const decoded = context.codec.decode(stored, definition);
    return aliases || decoded.meta.aliasOf === undefined ? { ...decoded, rev: stored.rev } : undefined;
  };
  const touched: Touched[] = [];
  for (const path of [...ends.keys()].sort()) {
    const [first, last] = [await versionOf(ends.get(path)!.first), await versionOf(ends.get(path)!.last)];
    ends.delete(path);
    touched.push(forwards ? { path, before: first, after: last } : { path, before: last, after: first });
  }
  return { touched, gaps };
}
