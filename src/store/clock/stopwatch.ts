import { parseOwn } from '../catalog/format.ts';
import type { Context } from '../context.ts';
import type { Budget } from '../etcd/client.ts';
import { grantLease, revokeLease } from '../etcd/leases.ts';
import { type Check, jsonBytes } from '../etcd/types.ts';

// The stopwatch measures how much time has passed without looking at any clock: it sums up how far an etcd lease has
// run down. etcd starts a lease afresh when it restarts or elects a leader, so the sum may fall short, but it never
// runs ahead. History is dropped for its age only when the stopwatch agrees.

/** The note that holds it. */
export const STOPWATCH = 'stopwatch';
const LEASE_SECONDS = 365 * 86_400;
/** No more than this is lost when etcd starts the lease afresh. */
const SAVE_EVERY_SECONDS = 3600;
const MOST_MARKS = 500;

interface Reading {
  lease: string | undefined;
  /** The seconds that the lease has left. */
  remaining: number;
  /** Seconds since the stopwatch started. */
  elapsed: number;
  /** The last time on which two clocks agreed, plus what has elapsed since. In milliseconds since 1970. */
  time?: number | undefined;
  /** Oldest first. Each says that a revision existed when so many seconds had elapsed. */
  marks: [elapsed: number, rev: number][];
}

/** The stopwatch as it stands now, and the seconds since it was saved, at revision `savedRev`. */
export async function readStopwatch(
  { etcd, layout }: Pick<Context, 'etcd' | 'layout'>,
  budget?: Budget,
): Promise<{ reading: Reading; unsaved: number; savedRev: number }> {
  const [kv] = (await etcd.range({ get: layout.notes + STOPWATCH }, budget)).kvs;
  if (!kv) return { reading: { lease: undefined, remaining: 0, elapsed: 0, marks: [] }, unsaved: 0, savedRev: 0 };
  const saved = parseOwn<Reading>(kv);
  const remaining = Number(
    (await etcd.call<{ TTL: string }>('Lease', 'leaseTimeToLive', { ID: saved.lease }, budget)).TTL,
  );
  // A lease that is gone, as after an import, tells nothing.
  const unsaved =
    remaining <= 0 ? 0 : Math.max(0, (remaining > saved.remaining ? LEASE_SECONDS : saved.remaining) - remaining);
  const time = saved.time && saved.time + unsaved * 1000;
  return { reading: { ...saved, remaining, elapsed: saved.elapsed + unsaved, time }, unsaved, savedRev: kv.rev };
}

/** What {@link tickStopwatch} takes. */
interface Tick {
  /** The revisions up to which history is dropped, and up to which there is any. */
  horizon: number;
  latest: number;
  maxAge: number;
  fence: Check | undefined;
  signal: AbortSignal | undefined;
}

/** Keeps the stopwatch going, and returns the last revision that it knows to be at least `maxAge` seconds old, or 0. */
export async function tickStopwatch(
  context: Context,
  { horizon, latest, maxAge, fence, signal }: Tick,
): Promise<number> {
  const { etcd, layout, clock, ownCommits } = context;
  const { reading, unsaved, savedRev } = await readStopwatch(context, { signal });
  const { elapsed } = reading;
  let marks = reading.marks.filter(([, rev]) => rev > horizon);
  const [lastElapsed = -Infinity, lastRev = horizon] = marks.at(-1) ?? [];
  const needsMark = latest > lastRev && elapsed - lastElapsed >= Math.min(SAVE_EVERY_SECONDS, maxAge / 100);
  const needsLease = reading.remaining < LEASE_SECONDS / 2;
  if (needsMark || needsLease || unsaved >= SAVE_EVERY_SECONDS) {
    if (marks.length >= MOST_MARKS) marks = marks.filter((_, index) => index % 2 === 1);
    // A lease is read in whole seconds, so up to one more may have elapsed.
    if (needsMark) marks.push([elapsed + 1, latest]);
    const renewed = needsLease && {
      lease: await grantLease(etcd, LEASE_SECONDS, { signal }),
      remaining: LEASE_SECONDS,
    };
    const next: Reading = { ...reading, ...renewed, marks, time: clock.isConfirmed ? clock.now() : reading.time };
    const key = layout.notes + STOPWATCH;
    const checks: Check[] = [{ key, is: 'rev', value: savedRev }, ...(fence ? [fence] : [])];
    const { succeeded, rev } = await etcd.txn({ checks, success: [{ put: key, value: jsonBytes(next) }] }, { signal });
    if (succeeded) ownCommits.add(rev);
    // An old lease may belong to the registry that this one was imported from, so it is left to run out.
    else if (renewed) await revokeLease(etcd, renewed.lease, { signal });
  }
  return marks.findLast(([then]) => elapsed - then >= maxAge)?.[1] ?? 0;
}
