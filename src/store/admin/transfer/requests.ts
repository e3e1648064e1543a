import type { WriteRequest } from '../../../events/index.ts';
import type { ReadParts } from '../../journal/read/parts.ts';
import { listRequests, readPacks } from '../../requests/listing.ts';

type Needs = Pick<ReadParts, 'etcd' | 'layout' | 'logger' | 'archived'>;

/** The requests that were stored after a revision, a block at a time. Some older ones, and some copies, may come too. */
export async function* requestsAfter(parts: Needs, rev: number, signal?: AbortSignal): AsyncGenerator<WriteRequest[]> {
  const { state, archive, packs, shippedThrough, rev: listedAt } = await listRequests(parts, undefined, signal);
  const needsArchive = archive !== undefined && (state?.dropped?.rev ?? 0) > rev;
  const inEtcd = packs.filter(({ stored }) => stored > Math.max(rev, needsArchive ? shippedThrough : 0));
  yield* readPacks(parts, inEtcd, listedAt);
  if (!needsArchive) return;
  const all = { from: 0, to: Infinity, storedAfter: rev };
  for await (const blocks of (await parts.archived()).requestBlocks(archive, all, signal)) {
    for (const block of blocks) yield await block.load();
  }
}
