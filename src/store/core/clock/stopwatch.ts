import { parseBookkeeping } from '../catalog/format.ts';
import type { TimeLimits } from '../etcd/client.ts';
import { grantLease, revokeLease } from '../etcd/leases.ts';
import { type Check, jsonBytes } from '../etcd/types.ts';
import { STOPWATCH } from '../layout.ts';
import type { CoreParts } from '../parts.ts';

// The stopwatch measures how much time has passed without looking at any clock: it sums up how far an etcd lease has
// run down. etcd starts a lease afresh when it restarts or elects a leader, so the sum may fall short, but it never
// runs ahead. History is dropped for its age only when the stopwatch agrees.

type Needs = Pick<CoreParts, 'etcd' | 'layout' | 'clock'>;

const LEASE_SECONDS = 365 * 86_400;
/** The stopwatch is saved this often, so no more than this is lost when etcd restarts the lease. */
const SAVE_EVERY_SECONDS = 3600;
const MOST_MARKS = 500;

interface StopwatchReading {
  lease: string | undefined;
  /** The seconds that the lease has left. */
  remaining: number;
  /** Seconds since the stopwatch started. */
  elapsed: number;
  /** The last time on which two clocks agreed, plus what has elapsed since. In milliseconds since 1970. */
  time?: number | undefined;
  /** Each mark says that a revision existed when so many seconds had elapsed. The oldest comes first. */
  marks: [elapsed: number, rev: number][];
}

/** Reads the stopwatch. `unsaved` is the seconds since it was last saved, which was at revision `savedRev`. */
export async function readStopwatch(
  { etcd, layout }: Pick<Needs, 'etcd' | 'layout'>,
  timing?: TimeLimits,
): Promise<{ reading: StopwatchReading; unsaved: number; savedRev: number }> {
  const [kv] = (await etcd.range({ get: layout.notes + STOPWATCH }, timing)).kvs;
  if (!kv) return { reading: { lease: undefined, remaining: 0, elapsed: 0, marks: [] }, unsaved: 0, savedRev: 0 };
  const saved = parseBookkeeping<StopwatchReading>(kv);
  const remaining = Number(
    (await etcd.call<{ TTL: string }>('Lease', 'leaseTimeToLive', { ID: saved.lease }, timing)).TTL,
  );
  // A lease that is gone, as after an import, tells nothing.
  const unsaved =
    remaining <= 0 ? 0 : Math.max(0, (remaining > saved.remaining ? LEASE_SECONDS : saved.remaining) - remaining);
  const time = saved.time && saved.time + unsaved * 1000;
  return { reading: { ...saved, remaining, elapsed: saved.elapsed + unsaved, time }, unsaved, savedRev: kv.rev };
}

interface TickOptions {
  /** History is dropped up to the revision `horizon`, and exists up to `latest`. */
  horizon: number;
  latest: number;
  maxAge: number;
  /** The greatest age that the stopwatch is ever asked about. By default, `maxAge`. */
  longestAge?: number | undefined;
  fence?: Check | undefined;
  signal?: AbortSignal | undefined;
  /** Told the revision in which the stopwatch was saved. */
  onSaved: (rev: number) => void;
}

/** Keeps the stopwatch going, and returns the last revision that it knows to be at least `maxAge` seconds old, or 0. */
export async function tickStopwatch(
  parts: Needs,
  { horizon, latest, maxAge, longestAge = maxAge, fence, signal, onSaved }: TickOptions,
): Promise<number> {
  const { etcd, layout, clock } = parts;
  const { reading, unsaved, savedRev } = await readStopwatch(parts, { signal });
  const { elapsed } = reading;
  let marks = reading.marks.filter(([, rev]) => rev > horizon);
  const [lastElapsed = -Infinity, lastRev = horizon] = marks.at(-1) ?? [];
  // The marks of all the history that is kept must fit, or thinning would drop each one before it was old enough.
  const markEvery = Math.max(Math.min(SAVE_EVERY_SECONDS, maxAge / 100), longestAge / (MOST_MARKS * 0.8));
  const needsMark = latest > lastRev && elapsed - lastElapsed >= markEvery;
  const needsLease = reading.remaining < LEASE_SECONDS / 2;
  if (needsMark || needsLease || unsaved >= SAVE_EVERY_SECONDS) {
    if (marks.length >= MOST_MARKS) marks = marks.filter((_, index) => index % 2 === 1);
    // A lease is read in whole seconds, so up to one more may have elapsed.
    if (needsMark) marks.push([elapsed + 1, latest]);
    const renewed = needsLease && {
      lease: await grantLease(etcd, LEASE_SECONDS, { signal }),
      remaining: LEASE_SECONDS,
    };
    const next: StopwatchReading = {
      ...reading,
      ...renewed,
      marks,
      time: clock.isConfirmed ? clock.now() : reading.time,
    };
    const key = layout.notes + STOPWATCH;
    const checks: Check[] = [{ key, is: 'rev', value: savedRev }, ...(fence ? [fence] : [])];
    const { succeeded, rev } = await etcd.txn({ checks, success: [{ put: key, value: jsonBytes(next) }] }, { signal });
    if (succeeded) onSaved(rev);
    // An old lease may belong to the registry that this one was imported from, so it is left to run out.
    else if (renewed) await revokeLease(etcd, renewed.lease, { signal });
  }
  return marks.findLast(([then]) => elapsed - then >= maxAge)?.[1] ?? 0;
}
