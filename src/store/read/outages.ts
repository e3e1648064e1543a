import type { Context } from '../context.ts';
import type { Gap, Staleness } from '../events.ts';
import { PURGED } from '../journal/purge.ts';
import type { JournalReader } from '../journal/reader.ts';
import { interestIn } from '../journal/summary.ts';
import type { ReadOptions } from '../options.ts';
import type { Selector } from '../query/selector.ts';
import { mirrorStates, openGaps, partsOf, readStaleness, stalenessWithin } from './freshness.ts';

type Parts = { context: Context; journal: JournalReader };
type When = Pick<ReadOptions, 'at' | 'signal'>;

/** A mirror's gap, cut down to a selection, and the collections that its paths lie in. */
type Outage = { gap: Gap; collections: string[] };

const onlyGaps = { interest: interestIn([]), wanted: (): boolean => false };

/** The mirrored collections of a selection that are stale now, or were at the time `at`. */
export async function stalenessOf(parts: Parts, selector: Selector, { at, signal }: When): Promise<Staleness[]> {
  const recorded = at ? await gapsEndedSince(parts, selector, at, signal) : [];
  const then = recorded.flatMap(({ collections, gap: { from: since, reason } }) =>
    collections.map((collection) => ({ collection, since, reason })),
  );
  const all = [...then, ...(await stillStale(parts, selector, { at, signal }))];
  return all.filter(({ collection }, index) => all.findIndex((first) => first.collection === collection) === index);
}

/** The mirror's gaps that are open now, or were at the time `at`. History up to then has no record of them. */
export async function gapsOpenAt(parts: Parts, selector: Selector, { at, signal }: When): Promise<Gap[]> {
  const recorded = at ? await gapsEndedSince(parts, selector, at, signal) : [];
  const stale = await stillStale(parts, selector, { at, signal });
  return [...recorded.map(({ gap }) => gap), ...openGaps(stale.flatMap(partsOf))];
}

async function stillStale({ context }: Parts, selector: Selector, { at, signal }: When): Promise<Staleness[]> {
  const stale = await readStaleness(context, { signal });
  return stalenessWithin(stale, (path, since) => selector.touches(path) && !(at && at < new Date(since)));
}

/** A mirror records a gap when it ends, so one that was open at some time lies later in the journal. */
async function gapsEndedSince(
  { context, journal }: Parts,
  selector: Selector,
  at: Date,
  signal: AbortSignal | undefined,
): Promise<Outage[]> {
  const mirrored = [...(await mirrorStates(context, { signal })).keys()].filter((path) => selector.touches(path));
  if (mirrored.length === 0) return [];
  // A mirror of some namespaces names those, as in `pod/shop`.
  const collectionOf = (path: string): string | undefined => mirrored.find((root) => `${path}/`.startsWith(`${root}/`));
  const { position, view } = await journal.resolve({ at, signal });
  const found: Outage[] = [];
  for await (const revisions of journal.read(position, view.now.rev, onlyGaps, signal)) {
    for (const gap of revisions.flatMap(({ gaps = [] }) => gaps)) {
      if (new Date(gap.from) > at || gap.reason.startsWith(PURGED)) continue;
      const paths = gap.paths.filter((path) => selector.touches(path) && collectionOf(path));
      if (paths.length > 0)
        found.push({ gap: { ...gap, paths }, collections: paths.map((path) => collectionOf(path)!) });
    }
  }
  return found;
}
