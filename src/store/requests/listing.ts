import { mapAhead } from '../../async/index.ts';
import { messageOf } from '../../errors/index.ts';
import type { WriteRequest } from '../../events/index.ts';
import { parseBookkeeping } from '../core/catalog/format.ts';
import { type Check, getRange, under } from '../core/etcd/types.ts';
import type { CoreParts } from '../core/parts.ts';
import type { ArchiveLink } from '../journal/format/archive-link.ts';
import { decodePack, HOUR_MS, keyAt, type PackRef, packRefOf } from './packs.ts';

type Needs = Pick<CoreParts, 'etcd' | 'layout' | 'logger'>;

/** What has become of the requests. The key is absent from a registry that never had any. */
export interface RequestState {
  /** The latest time, and the latest revision of storing, of the requests that etcd has dropped. */
  dropped?: { time: number; rev: number } | undefined;
  /** This timeline of the archive has every request that was stored up to this revision. */
  shipped?: { timeline: string; rev: number } | undefined;
}

/** A stretch of time, in milliseconds since 1970. Both ends belong to it. */
export interface TimeSpan {
  from: number;
  to: number;
}

/** The requests in etcd at one revision. */
export interface RequestListing {
  rev: number;
  state: RequestState | undefined;
  /** Holds for as long as `state` is current. */
  unchanged: Check;
  archive: ArchiveLink | undefined;
  /** The revision of storing up to which the archive has the requests. */
  shippedThrough: number;
  /** In the order of the times at which their runs end. */
  packs: PackRef[];
}

/** Lists the packs that may hold requests which ended within a span, or else all of them. */
export async function listRequests(
  { etcd, layout }: Needs,
  span: TimeSpan | undefined,
  signal?: AbortSignal,
): Promise<RequestListing> {
  const range = span
    ? { start: keyAt(layout, span.from), end: keyAt(layout, (Math.floor(span.to / HOUR_MS) + 1) * HOUR_MS) }
    : under(layout.requests);
  const gets = [{ get: layout.requestState }, { get: layout.archive }, getRange(range, { keysOnly: true })];
  const { rev, results } = await etcd.read(gets, { signal });
  const [stateKey, linkKey] = [results[0]!.kvs[0], results[1]!.kvs[0]];
  const state = stateKey && parseBookkeeping<RequestState>(stateKey);
  const archive = linkKey && parseBookkeeping<ArchiveLink>(linkKey);
  return {
    rev,
    state,
    unchanged: { key: layout.requestState, is: 'rev', value: stateKey?.rev ?? 0 },
    archive,
    shippedThrough: archive && state?.shipped?.timeline === archive.current.timeline ? state.shipped.rev : 0,
    packs: results[2]!.kvs.flatMap((kv) => packRefOf(layout, kv) ?? []),
  };
}

/** The requests of a pack that was listed at a revision. A damaged pack has none, and is logged. */
export async function readPack({ etcd, logger }: Needs, { key }: PackRef, rev: number): Promise<WriteRequest[]> {
  // A pack never changes. The older revision is needed only if it has been merged away, and may be compacted.
  const { kv } = await etcd.get({ get: key }).then((now) => (now.kv ? now : etcd.get({ get: key, rev })));
  try {
    return decodePack(kv!.value);
  } catch (error) {
    logger.warn({ key, error: messageOf(error) }, 'A pack of requests is damaged, so some changes lack their user');
    return [];
  }
}

/** The requests of each of these packs in turn. */
export function readPacks(parts: Needs, packs: readonly PackRef[], rev: number): AsyncIterable<WriteRequest[]> {
  return mapAhead(packs, (pack) => readPack(parts, pack, rev));
}
