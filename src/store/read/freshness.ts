import { parseOwn } from '../catalog/format.ts';
import type { Context } from '../context.ts';
import type { Budget } from '../etcd/client.ts';
import { getRange, under } from '../etcd/types.ts';
import type { Gap, Staleness, StalePart } from '../events.ts';

const FOLDER = 'mirror/';

/** The reason for a staleness of which no more is known. */
export const BEHIND = 'the mirror is behind';

/** The notes in which a mirror says how it is doing. */
export const mirrorNotes = {
  /** Held by the replica that writes. */
  lead: `${FOLDER}lead`,
  /** `{ time }`, renewed while it runs. */
  alive: `${FOLDER}alive`,
  /** Followed by a collection's path: a {@link MirrorState}. */
  state: `${FOLDER}state/`,
} as const;

/** How the mirror of one collection was doing when it last said so. */
export interface MirrorState {
  state: 'synced' | 'stale';
  since: string;
  reason?: string;
  /** As in {@link Staleness}. */
  parts?: StalePart[];
}

/** Every mirrored collection and how it is doing. With no mirror running, all are stale. */
export async function mirrorStates({ etcd, layout }: Context, budget?: Budget): Promise<Map<string, MirrorState>> {
  const { results } = await etcd.read([getRange(under(layout.notes + FOLDER))], budget);
  const notes = new Map(results[0]!.kvs.map((kv) => [kv.key.slice(layout.notes.length), kv]));
  const alive = notes.get(mirrorNotes.alive);
  const lastSeen = alive ? parseOwn<{ time: string }>(alive).time : '';
  const lead = notes.get(mirrorNotes.lead);
  const states = new Map<string, MirrorState>();
  for (const [name, kv] of notes) {
    if (!name.startsWith(mirrorNotes.state)) continue;
    const said = parseOwn<MirrorState>(kv);
    // What an earlier leader said does not hold for one that has yet to catch up.
    const current = lead !== undefined && kv.rev > lead.createRev;
    const reason = lead ? 'the mirror is catching up' : 'the mirror is not running';
    const since = lastSeen > said.since ? lastSeen : said.since;
    const path = name.slice(mirrorNotes.state.length);
    if (current || (said.state === 'stale' && !said.parts)) states.set(path, said);
    else if (said.parts) states.set(path, { ...said, parts: [{ path, since, reason }, ...said.parts] });
    else states.set(path, { state: 'stale', since, reason });
  }
  return states;
}

export async function readStaleness(context: Context, budget?: Budget): Promise<Staleness[]> {
  return [...(await mirrorStates(context, budget))]
    .filter(([, { state }]) => state === 'stale')
    .map(([collection, { since, reason = BEHIND, parts }]) => ({ collection, since, reason, ...(parts && { parts }) }));
}

/** The stale paths of a collection, with the one that gives its reason last. */
export function partsOf({ collection, since, reason, parts }: Staleness): StalePart[] {
  return parts ?? [{ path: collection, since, reason }];
}

/** What these parts of a collection, of which there must be at least one, amount to. */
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
