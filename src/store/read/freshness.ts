import { parseOwn } from '../catalog/format.ts';
import type { Context } from '../context.ts';
import type { Budget } from '../etcd/client.ts';
import { getRange, under } from '../etcd/types.ts';
import type { Gap, Staleness } from '../events.ts';

const FOLDER = 'mirror/';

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
    const current = said.state === 'stale' || (lead !== undefined && kv.rev > lead.createRev);
    const reason = lead ? 'the mirror is catching up' : 'the mirror is not running';
    const since = lastSeen > said.since ? lastSeen : said.since;
    states.set(name.slice(mirrorNotes.state.length), current ? said : { state: 'stale', since, reason });
  }
  return states;
}

export async function readStaleness(context: Context, budget?: Budget): Promise<Staleness[]> {
  return [...(await mirrorStates(context, budget))]
    .filter(([, { state }]) => state === 'stale')
    .map(([collection, { since, reason = 'the mirror is behind' }]) => ({ collection, since, reason }));
}

/** The gaps, still open, that stale collections amount to. */
export function openGaps(stale: readonly Staleness[]): Gap[] {
  const gaps = new Map<string, Gap>();
  for (const { collection, since, reason } of stale) {
    const gap = gaps.get(reason) ?? { paths: [], from: since, reason };
    gaps.set(reason, { ...gap, paths: [...gap.paths, collection], from: since < gap.from ? since : gap.from });
  }
  return [...gaps.values()];
}
