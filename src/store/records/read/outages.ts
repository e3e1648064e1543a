import type { Gap, Staleness } from '../../../events/index.ts';
import type { ReadOptions } from '../../core/options.ts';
import type { Selector } from '../../core/selector.ts';
import { openGaps, partsOf, readStaleness, sourceStates, sourceStemsOf, stalenessWithin } from '../../core/sources.ts';
import { gapsWithin, kindOfGap } from '../../journal/format/gap.ts';
import type { ReadParts } from '../../journal/read/parts.ts';

type Needs = Pick<ReadParts, 'etcd' | 'layout' | 'catalog' | 'reader'>;

type When = Pick<ReadOptions, 'at' | 'signal'>;

/** A mirror's gap, cut down to a selection, and the collections that its paths lie in. */
type Outage = { gap: Gap; collections: string[] };

const onlyGaps = { under: [], wanted: (): boolean => false };

/** The mirrored collections of a selection that are stale now, or were at the time `at`. */
export async function stalenessOf(parts: Needs, selector: Selector, { at, signal }: When): Promise<Staleness[]> {
  const recorded = at ? await gapsEndedSince(parts, selector, at, signal) : [];
  const then = recorded.flatMap(({ collections, gap: { from: since, reason } }) =>
    collections.map((collection) => ({ collection, since, reason })),
  );
  const all = [...then, ...(await stillStale(parts, selector, { at, signal }))];
  return all.filter(({ collection }, index) => all.findIndex((first) => first.collection === collection) === index);
}

/** The mirror's gaps that are open now, or were at the time `at`. History up to then has no record of them. */
export async function gapsOpenAt(parts: Needs, selector: Selector, { at, signal }: When): Promise<Gap[]> {
  const recorded = at ? await gapsEndedSince(parts, selector, at, signal) : [];
  const stale = await stillStale(parts, selector, { at, signal });
  return [...recorded.map(({ gap }) => gap), ...openGaps(stale.flatMap(partsOf))];
}

async function stillStale(parts: Needs, selector: Selector, { at, signal }: When): Promise<Staleness[]> {
  const stale = await readStaleness(parts, { signal }, sourceStemsOf(parts.catalog, selector));
  return stalenessWithin(stale, (path, since) => selector.touches(path) && !(at && at < new Date(since)));
}

/** A source records a gap when the gap ends. So a gap that was open at some time lies later in the journal. */
async function gapsEndedSince(
  parts: Needs,
  selector: Selector,
  at: Date,
  signal: AbortSignal | undefined,
): Promise<Outage[]> {
  const states = await sourceStates(parts, { signal }, sourceStemsOf(parts.catalog, selector));
  const mirrored = [...states.keys()].filter((path) => selector.touches(path));
  if (mirrored.length === 0) return [];
  // A gap may name only a part of a collection, as in `pod/shop`.
  const collectionOf = (path: string): string | undefined => mirrored.find((root) => `${path}/`.startsWith(`${root}/`));
  const { position, view } = await parts.reader.resolve({ at, signal });
  const found: Outage[] = [];
  for await (const revisions of parts.reader.read(position, view.now.rev, onlyGaps, signal)) {
    const open = revisions
      .flatMap(({ gaps = [] }) => gaps)
      .filter((gap) => kindOfGap(gap) === 'source' && new Date(gap.from) <= at);
    for (const gap of gapsWithin(open, (path) => selector.touches(path) && collectionOf(path) !== undefined)) {
      found.push({ gap, collections: gap.paths.map((path) => collectionOf(path)!) });
    }
  }
  return found;
}
