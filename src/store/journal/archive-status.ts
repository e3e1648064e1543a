import { hasCode } from '../../errors/index.ts';
import { parseBookkeeping } from '../core/catalog/format.ts';
import { SHIPPER, SHIPPING_FAILURE } from '../core/layout.ts';
import { DEFAULT_QUOTA } from '../core/space/gauge.ts';
import { droppableThrough, type JournalView, retryIfJournalChanges } from './read/journal-store.ts';
import type { ReadParts } from './read/parts.ts';
import { cutForBytes, readRetention, secondsSince } from './retain/retention.ts';

type Needs = Pick<ReadParts, 'etcd' | 'layout' | 'clock' | 'gauge' | 'journalStore'>;

/** Why the shipper's rounds have been failing, and since when. */
export interface ShippingFailure {
  since: string;
  message: string;
}

/** The archive's span, size and backlog, as etcd knows them. */
export interface ArchiveStatus {
  location: string;
  /** The folder under `timelines/` that is in use. */
  timeline: string;
  /** It holds the history after the revision `oldest`, up to `newest`. */
  oldest: { rev: number; time: string | undefined };
  newest: { rev: number; time: string | undefined };
  changes: number;
  /** The number of change files, and the size of all files in use. */
  files: number;
  bytes: number;
  /** The sealed changes that are not shipped yet, and the age of the oldest in seconds. */
  backlog: { changes: number; seconds: number };
  shipper: { actor: string; since: string } | undefined;
  failure?: ShippingFailure;
}

export function timeOf(clock: number | undefined): string | undefined {
  return clock ? new Date(clock).toISOString() : undefined;
}

/** Undefined if there is no archive. It reads only etcd, so it works while the archive is away. */
export function archiveStatus(parts: Needs, signal?: AbortSignal): Promise<ArchiveStatus | undefined> {
  const { etcd, layout, journalStore } = parts;
  return retryIfJournalChanges(async () => {
    const view = await journalStore.view(signal);
    if (!view.archive) return undefined;
    const { timeline, horizon, through, firstClock, changes, files, bytes } = view.archive.current;
    const gets = [SHIPPER, SHIPPING_FAILURE].map((name) => ({ get: layout.notes + name }));
    const [shipper, failure] = (await etcd.read(gets, { signal })).results.map(({ kvs }) => kvs[0]);
    return {
      location: view.archive.location,
      timeline,
      oldest: { rev: horizon.rev, time: timeOf(horizon.clock || firstClock) },
      newest: { rev: through.rev, time: timeOf(through.clock) },
      changes,
      files,
      bytes,
      backlog: await backlogAfter(parts, view, through.rev, signal),
      shipper: shipper && parseBookkeeping(shipper),
      ...(failure && { failure: parseBookkeeping<ShippingFailure>(failure) }),
    };
  });
}

async function backlogAfter(
  { journalStore, clock }: Needs,
  { index }: JournalView,
  rev: number,
  signal?: AbortSignal,
): Promise<ArchiveStatus['backlog']> {
  const first = index.firstAfter(rev);
  let [{ changes }, oldest] = [index.totals({ after: rev }), first?.firstClock];
  // Small segments are merged, so the first may begin with history that is shipped already.
  if (first && first.after < rev) {
    try {
      const outline = (await journalStore.open(first, signal)).outline();
      for (const shipped of outline.filter((revision) => revision.rev <= rev)) changes -= shipped.changes.length;
      oldest = outline.find((revision) => revision.rev > rev)?.clock ?? index.firstAfter(first.through)?.firstClock;
    } catch (error) {
      // Damage is for readers and `verify` to report.
      if (!hasCode(error, 'CORRUPT')) throw error;
    }
  }
  return { changes, seconds: secondsSince(oldest, clock) };
}

/** etcd holds more history than retention allows, because the archive lacks it. */
export interface ArchiveHoldUp {
  location: string;
  /** How full etcd is, from 0 to 1. If etcd does not tell, this is the journal's share of the default quota. */
  fullness: number;
}

/** Undefined while etcd can drop all that retention asks it to. */
export async function archiveHoldUp(parts: Needs, signal?: AbortSignal): Promise<ArchiveHoldUp | undefined> {
  const { etcd, layout, gauge, journalStore } = parts;
  if (!(await etcd.get({ get: layout.archive, keysOnly: true })).kv) return undefined;
  const [view, { maxBytes }] = await Promise.all([journalStore.view(signal), readRetention(parts, signal)]);
  if (!view.archive || cutForBytes(view, maxBytes) <= droppableThrough(view)) return undefined;
  const { used, quota } = (await gauge.usage(signal)) ?? { used: view.index.totals({}).bytes, quota: DEFAULT_QUOTA };
  return { location: view.archive.location, fullness: used / quota };
}
