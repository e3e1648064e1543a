import type { Gap, Staleness, StalePart } from '../../events/index.ts';
import type { RecordSource } from '../../keys/definition.ts';
import { ANY } from '../../keys/path.ts';
import type { Catalog } from './catalog/catalog.ts';
import { parseBookkeeping } from './catalog/format.ts';
import type { TimeLimits } from './etcd/client.ts';
import { getRange, type Kv, under } from './etcd/types.ts';
import type { CoreParts } from './parts.ts';
import type { Selector } from './selector.ts';

type Needs = Pick<CoreParts, 'etcd' | 'layout' | 'catalog'>;

/** The names of the notes in which a source, such as the mirror, says how it is doing. */
export interface SourceNotes {
  /** The replica that writes holds this note. */
  lead: string;
  /** Holds `{ time }`, and is renewed while the source runs. */
  alive: string;
  /** This name followed by a collection's path holds a {@link MirrorState}. */
  state: string;
}

export function notesOfSource({ name }: RecordSource): SourceNotes {
  return { lead: `${name}/lead`, alive: `${name}/alive`, state: `${name}/state/` };
}

/** The reason for a staleness of which no more is known. */
export function behindReason({ name }: RecordSource): string {
  return `the ${name} is behind`;
}

/** How the mirror of one collection was doing when it last said so. */
export interface MirrorState {
  state: 'synced' | 'stale';
  since: string;
  reason?: string;
  /** As in {@link Staleness}. */
  parts?: StalePart[];
}

/** A source may have hundreds of notes. Up to this many stems, only the notes of those stems are read. */
const MOST_STEMS = 4;

/** The start of a pattern that a source reports on: its collection's root, with any segments before its namespace. */
export function stemOf(catalog: Catalog, pattern: readonly string[]): string {
  const { root = pattern[0]!, segments = [] } = catalog.definitionOf(pattern.join('/')) ?? {};
  const start = pattern.slice(0, root.split('/').length + Math.max(0, segments.indexOf('namespace')));
  return start.includes(ANY) ? root : start.join('/');
}

/** The stems of the notes that concern a selection. There are none if the selection has no source. */
export function sourceStemsOf(catalog: Catalog, selector: Selector): string[] {
  const sourced = selector.patterns.filter((pattern) => catalog.definitionOf(pattern.join('/'))?.source);
  const stems = new Set(sourced.map((pattern) => stemOf(catalog, pattern)));
  return stems.size > MOST_STEMS ? [''] : [...stems];
}

/** The collections that a source has reported on, and how each is doing. `stems` may narrow them. */
export async function sourceStates(
  { etcd, layout, catalog }: Needs,
  timing?: TimeLimits,
  stems: readonly string[] = [''],
): Promise<Map<string, MirrorState>> {
  const { sources } = catalog;
  if (stems.length === 0) return new Map();
  const gets = sources
    .map(notesOfSource)
    .flatMap(({ lead, alive, state }) => [
      { get: layout.notes + lead },
      { get: layout.notes + alive },
      ...stems.map((stem) => getRange(under(layout.notes + state + stem))),
    ]);
  const { results } = await etcd.read(gets, timing);
  const notes = new Map(results.flatMap(({ kvs }) => kvs).map((kv) => [kv.key.slice(layout.notes.length), kv]));
  return new Map(sources.flatMap((source) => [...statesIn(notes, source)]));
}

/** If the source is not running, all its collections are stale. */
function* statesIn(notes: ReadonlyMap<string, Kv>, source: RecordSource): Generator<[string, MirrorState]> {
  const names = notesOfSource(source);
  const [alive, lead] = [notes.get(names.alive), notes.get(names.lead)];
  const lastSeen = alive ? parseBookkeeping<{ time: string }>(alive).time : '';
  const reason = `the ${source.name} is ${lead ? 'catching up' : 'not running'}`;
  for (const [name, kv] of notes) {
    if (!name.startsWith(names.state)) continue;
    const said = parseBookkeeping<MirrorState>(kv);
    // What an earlier leader said does not hold for a new leader that has yet to catch up.
    const isCurrent = lead !== undefined && kv.rev > lead.createRev;
    const since = lastSeen > said.since ? lastSeen : said.since;
    const path = name.slice(names.state.length);
    if (said.state === 'stale') said.reason ??= behindReason(source);
    if (isCurrent || (said.state === 'stale' && !said.parts)) yield [path, said];
    else if (said.parts) yield [path, { ...said, parts: [{ path, since, reason }, ...said.parts] }];
    else yield [path, { state: 'stale', since, reason }];
  }
}

/** The collections that are stale now. */
export async function readStaleness(
  parts: Needs,
  timing?: TimeLimits,
  stems?: readonly string[],
): Promise<Staleness[]> {
  return [...(await sourceStates(parts, timing, stems))]
    .filter(([, { state }]) => state === 'stale')
    .map(([collection, { since, reason = '', parts }]) => ({ collection, since, reason, ...(parts && { parts }) }));
}

/** The stale paths of a collection. The path that gives the collection its reason comes last. */
export function partsOf({ collection, since, reason, parts }: Staleness): StalePart[] {
  return parts ?? [{ path: collection, since, reason }];
}

/** The staleness of a collection, made from its stale parts. There must be at least one part. */
export function stalenessFrom(collection: string, parts: StalePart[]): Staleness {
  const since = parts.reduce((first, part) => (part.since < first ? part.since : first), parts[0]!.since);
  const whole = { collection, since, reason: parts.at(-1)!.reason };
  return parts.every(({ path }) => path === collection) ? whole : { ...whole, parts };
}

/** What is stale for a reader who is concerned with only some paths. */
export function stalenessWithin(
  stale: readonly Staleness[],
  concerns: (path: string, since: string) => boolean,
): Staleness[] {
  return stale.flatMap((one) => {
    const parts = partsOf(one).filter(({ path, since }) => concerns(path, since));
    return parts.length === 0 ? [] : [stalenessFrom(one.collection, parts)];
  });
}

/** The gaps, still open, that stale paths amount to. */
export function openGaps(stale: readonly StalePart[]): Gap[] {
  const gaps = new Map<string, Gap>();
  for (const { path, since, reason } of stale) {
    const gap = gaps.get(reason) ?? { paths: [], from: since, reason };
    gaps.set(reason, { ...gap, paths: [...gap.paths, path], from: since < gap.from ? since : gap.from });
  }
  return [...gaps.values()];
}
