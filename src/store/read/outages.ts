import type { Context } from '../context.ts';
import type { Gap, Staleness } from '../events.ts';
import type { JournalReader } from '../journal/reader.ts';
import { interestIn } from '../journal/summary.ts';
import type { ReadOptions } from '../options.ts';
import type { Selector } from '../query/selector.ts';
import { mirrorStates, openGaps, readStaleness } from './freshness.ts';

type Parts = { context: Context; journal: JournalReader };
type When = Pick<ReadOptions, 'at' | 'signal'>;

const onlyGaps = { interest: interestIn([]), wanted: (): boolean => false };

/** The mirrored collections of a selection that are stale now, or were at the time `at`. */
export async function stalenessOf(parts: Parts, selector: Selector, { at, signal }: When): Promise<Staleness[]> {
  const recorded = at ? await gapsEndedSince(parts, selector, at, signal) : [];
  const then = recorded.flatMap(({ paths, from: since, reason }) =>
    paths.map((collection) => ({ collection, since, reason })),
  );
  const all = [...then, ...(await stillStale(parts, selector, { at, signal }))];
  return all.filter(({ collection }, index) => all.findIndex((first) => first.collection === collection) === index);
}

/** The mirror's gaps that are open now, or were at the time `at`. History up to then has no record of them. */
export async function gapsOpenAt(parts: Parts, selector: Selector, { at, signal }: When): Promise<Gap[]> {
  const recorded = at ? await gapsEndedSince(parts, selector, at, signal) : [];
  return [...recorded, ...openGaps(await stillStale(parts, selector, { at, signal }))];
}

async function stillStale({ context }: Parts, selector: Selector, { at, signal }: When): Promise<Staleness[]> {
  const stale = await readStaleness(context, { signal });
  return stale.filter(({ collection, since }) => selector.touches(collection) && !(at && at < new Date(since)));
}

/** A mirror records a gap when it ends, so one that was open at some time lies later in the journal. */
async function gapsEndedSince(
  { context, journal }: Parts,
  selector: Selector,
  at: Date,
  signal: AbortSignal | undefined,
): Promise<Gap[]> {
  const mirrored = new Set(
    [...(await mirrorStates(context, { signal })).keys()].filter((path) => selector.touches(path)),
  );
  if (mirrored.size === 0) return [];
  const { position, view } = await journal.resolve({ at, signal });
  const found: Gap[] = [];
  for await (const revisions of journal.read(position, view.now.rev, onlyGaps, signal)) {
    for (const gap of revisions.flatMap(({ gaps = [] }) => gaps)) {
      const paths = gap.paths.filter((path) => mirrored.has(path));
      if (paths.length > 0 && new Date(gap.from) <= at) found.push({ ...gap, paths });
    }
  }
  return found;
}
