import { AnnalsError } from '../../../errors/index.ts';
import { parseBookkeeping } from '../../core/catalog/format.ts';
import type { Clock } from '../../core/clock/clock.ts';
import type { CoreParts } from '../../core/parts.ts';
import type { ArchiveLink } from '../format/archive-link.ts';
import type { JournalView } from '../read/journal-store.ts';
import { bytesAddedBy } from '../read/segment-index.ts';

type Needs = Pick<CoreParts, 'etcd' | 'layout' | 'gauge'>;

/** How much history is kept. Whichever limit is passed first applies. */
export interface Retention {
  /** How long history is kept, in etcd or in the archive, in seconds. */
  maxAge: number;
  /** How much of it etcd holds: bytes as stored, compressed. The base, which holds only current records, does not count. */
  maxBytes: number;
  /** How many bytes the archive holds. Absent if there is no archive, or no limit. */
  archiveMaxBytes?: number;
}

/** The name of the note that holds the limits. */
export const RETENTION = 'retention';
/** Each trim rewrites the base or a snapshot, so this share of a limit is trimmed at once. */
export const SLACK = 0.1;
/** The default ages in seconds, without an archive and with one. */
const [ETCD_AGE, ARCHIVE_AGE] = [7 * 86_400, 400 * 86_400];

/** The limits in force: those stored with the registry, or else the defaults. */
export async function readRetention(parts: Needs, signal?: AbortSignal): Promise<Retention> {
  return (await readLimits(parts, signal)).retention;
}

/**
 * The limits, and the age at which etcd drops what the archive holds. An archive does not lengthen that age, because
 * etcd's copy of old history may have passwords in the clear that the archive's has not.
 */
export async function readLimits(
  { etcd, layout, gauge }: Needs,
  signal?: AbortSignal,
): Promise<{ retention: Retention; maxAgeInEtcd: number }> {
  const gets = [{ get: layout.notes + RETENTION }, { get: layout.archive }];
  const [quota, { results }] = await Promise.all([gauge.quota(), etcd.read(gets, { signal })]);
  const [note, link] = results.map(({ kvs }) => kvs[0]);
  const stored = note ? parseBookkeeping<Partial<Retention>>(note) : {};
  const location = link && parseBookkeeping<ArchiveLink>(link).location;
  const { archiveMaxBytes, ...limits } = {
    maxAge: location ? ARCHIVE_AGE : ETCD_AGE,
    // By default etcd has a quota of 2 GiB, and the journal gets an eighth of it.
    maxBytes: Math.min(256 * 2 ** 20, Math.floor(quota / 8)),
    archiveMaxBytes: location?.startsWith('s3://') ? undefined : 20 * 2 ** 30,
    ...stored,
  };
  const retention = location && archiveMaxBytes ? { ...limits, archiveMaxBytes } : limits;
  return { retention, maxAgeInEtcd: stored.maxAge ?? ETCD_AGE };
}

export function checkRetention(retention: Partial<Retention>): void {
  for (const [name, value] of Object.entries(retention)) {
    if (!['maxAge', 'maxBytes', 'archiveMaxBytes'].includes(name) || !(Number.isFinite(value) && value > 0)) {
      throw new AnnalsError(
        'INVALID',
        `Retention takes maxAge, maxBytes and archiveMaxBytes, each above 0, not ${name}: ${String(value)}.`,
      );
    }
  }
}

/** The seconds from the oldest point of history, if there is any, until now. */
export function secondsSince(oldest: number | undefined, clock: Clock): number {
  return oldest ? Math.max(0, Math.floor((clock.now() - oldest) / 1000)) : 0;
}

/** The revision to trim through in order to keep at most `bytes`. */
export function cutForBytes({ index, state }: JournalView, bytes: number): number {
  const chunkIds = new Set<string>();
  let total = 0;
  for (const summary of index.listed({ after: state.horizon.rev, newestFirst: true })) {
    total += bytesAddedBy(summary, chunkIds);
    if (total > bytes) return summary.through;
  }
  return 0;
}
