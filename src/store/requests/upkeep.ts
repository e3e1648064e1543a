import { jsonBytes, type Op, REQUEST_BYTES, under } from '../core/etcd/types.ts';
import type { CoreParts } from '../core/parts.ts';
import type { ReadParts } from '../journal/read/parts.ts';
import { readRetention } from '../journal/retain/retention.ts';
import { listRequests, readPacks, type RequestListing } from './listing.ts';
import { LOOK_BACK_MS } from './match.ts';
import { HOUR_MS, type PackRef, packRun, withoutCopies } from './packs.ts';

type Needs = Pick<CoreParts, 'etcd' | 'layout' | 'logger' | 'clock' | 'gauge'> & Pick<ReadParts, 'journalStore'>;

/** Requests may take this share of what the journal may, in addition to it. */
const SHARE_OF_JOURNAL = 1 / 4;
/** This many runs of one order of size are merged. So a request is rewritten only a few times. */
const MERGED_TOGETHER = 8;
/** A run of this many requests is not merged again. */
const LARGE_RUN = 2048;
/** What one transaction takes. */
const MOST = { runs: 64, count: 16_384, bytes: REQUEST_BYTES / 2 };

/** The packs that were written together. */
interface Run extends Pick<PackRef, 'run' | 'to' | 'stored' | 'count' | 'bytes'> {
  packs: PackRef[];
}

function runsOf(packs: readonly PackRef[]): Run[] {
  const runs: Run[] = [];
  for (const pack of packs) {
    if (runs.at(-1)?.run !== pack.run) runs.push({ ...pack, count: 0, bytes: 0, packs: [] });
    const last = runs.at(-1)!;
    last.packs.push(pack);
    last.count += pack.count;
    last.bytes += pack.bytes;
  }
  return runs;
}

function removalOf({ run }: Run): Op {
  return { delete: run, end: under(run).end };
}

/**
 * Drops the requests that etcd need not or cannot keep, and merges small runs. Any process may do this at any time. It
 * returns how many more bytes of requests etcd may take.
 */
export async function tidyRequests(parts: Needs, signal?: AbortSignal): Promise<number> {
  const listing = await listRequests(parts, undefined, signal);
  if (!listing.state) return Infinity;
  const [{ maxBytes }, { state }] = await Promise.all([readRetention(parts, signal), parts.journalStore.view(signal)]);
  const limit = maxBytes * SHARE_OF_JOURNAL;
  const runs = runsOf(listing.packs);
  let bytes = runs.reduce((sum, run) => sum + run.bytes, 0);
  const dropped = new Set<Run>();
  for (const run of runs) {
    // Room is made well before the limit, so that a writer seldom finds none.
    const isDue = run.to < state.horizon.clock - LOOK_BACK_MS || bytes > limit * 0.9;
    if (!isDue || (listing.archive && run.stored > listing.shippedThrough)) continue;
    bytes -= run.bytes;
    if (dropped.add(run).size === MOST.runs) break;
  }
  if (dropped.size > 0) {
    await drop(parts, listing, [...dropped], signal);
    return tidyRequests(parts, signal);
  }
  for (const group of planMerges(runs, listing.shippedThrough, parts.clock.now())) await merge(parts, listing, group);
  return limit - bytes;
}

async function drop(
  { etcd, layout }: Needs,
  listing: RequestListing,
  runs: Run[],
  signal?: AbortSignal,
): Promise<void> {
  const before = listing.state?.dropped ?? { time: 0, rev: 0 };
  const dropped = {
    time: Math.max(before.time, ...runs.map(({ to }) => to)),
    rev: Math.max(before.rev, ...runs.map(({ stored }) => stored)),
  };
  const success = [
    ...runs.map(removalOf),
    { put: layout.requestState, value: jsonBytes({ ...listing.state, dropped }) },
  ];
  await etcd.txn({ checks: [listing.unchanged], success }, { signal });
}

/** Shipped runs are not merged with others, which would have them shipped again. An hour that is over gets one run. */
function planMerges(runs: readonly Run[], shippedThrough: number, now: number): Run[][] {
  const groups = new Map<string, Run[]>();
  for (const run of runs.filter(({ count }) => count < LARGE_RUN)) {
    const hour = Math.floor(run.to / HOUR_MS);
    const size =
      hour < Math.floor(now / HOUR_MS) ? 'over' : Math.floor(Math.log(run.count) / Math.log(MERGED_TOGETHER));
    const name = `${size} ${hour} ${run.stored <= shippedThrough}`;
    if (!groups.get(name)?.push(run)) groups.set(name, [run]);
  }
  return [...groups].flatMap(([name, group]) => {
    if (group.length < (name.startsWith('over') ? 2 : MERGED_TOGETHER)) return [];
    let [count, bytes] = [0, 0];
    const taken = group
      .slice(0, MOST.runs)
      .filter((run) => (count += run.count) <= MOST.count && (bytes += run.bytes) <= MOST.bytes);
    return taken.length > 1 ? [taken] : [];
  });
}

async function merge(parts: Needs, { rev }: RequestListing, runs: Run[]): Promise<void> {
  const all = [];
  for await (const requests of readPacks(
    parts,
    runs.flatMap(({ packs }) => packs),
    rev,
  ))
    all.push(...requests);
  const stored = Math.max(...runs.map((run) => run.stored));
  const puts = all.length > 0 ? packRun(parts.layout, withoutCopies(all), stored) : [];
  // If the other runs held only copies, the result is one of the runs themselves.
  const replaced = runs.filter(({ run }) => !puts[0]?.put.startsWith(run));
  const checks = runs.map(({ packs }) => ({ key: packs[0]!.key, is: 'present' as const }));
  await parts.etcd.txn({ checks, success: [...replaced.map(removalOf), ...puts] });
}
