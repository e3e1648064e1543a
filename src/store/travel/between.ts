import { AnnalsError } from '../../errors/index.ts';
import type { Decoded } from '../codec/codec.ts';
import { chunkRefOf, type Stored } from '../codec/envelope.ts';
import type { Position } from '../cursor.ts';
import type { Engine } from '../engine.ts';
import type { Gap } from '../events.ts';
import { refuseLost } from '../journal/revision.ts';
import { detached } from '../journal/segment.ts';
import type { CallOptions } from '../options.ts';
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

/** A record as stored at the earlier point and at the later. */
interface Ends {
  first: Stored | undefined;
  last: Stored | undefined;
}

function sizeOf({ first, last }: Ends): number {
  const size = (stored: Stored | undefined): number =>
    stored ? stored.path.length + (chunkRefOf(stored.bytes)?.bytes ?? stored.bytes.length) : 0;
  return size(first) + size(last);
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
  { maxBytes = Infinity, signal }: CallOptions & { maxBytes?: number },
): Promise<{ touched: Touched[]; gaps: Gap[] }> {
  const forwards = from.rev <= to.rev;
  const [early, late] = forwards ? [from, to] : [to, from];
  const ends = new Map<string, Ends>();
  let bytes = 0;
  const gaps: Gap[] = [];
  for await (const revisions of journal.read(early, late.rev, scopeOf(selector), signal)) {
    for (const revision of revisions) {
      refuseLost(revision);
      for (const gap of revision.gaps ?? []) {
        const paths = gap.paths.filter((path) => selector.touches(path));
        if (paths.length > 0) gaps.push({ ...gap, paths });
      }
      for (const { path, record, previous } of revision.changes) {
        const known = ends.get(path);
        const latest = { first: known ? known.first : detached(previous), last: detached(record) };
        bytes += sizeOf(latest) - (known ? sizeOf(known) : 0);
        // Records that came and went, as pods do, would otherwise pile up.
        if (latest.first || latest.last) ends.set(path, latest);
        else ends.delete(path);
      }
      if (bytes > maxBytes) {
        throw new AnnalsError(
          'TOO_LARGE',
          `The records that changed take over ${maxBytes} bytes. Narrow the path or the interval.`,
        );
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
