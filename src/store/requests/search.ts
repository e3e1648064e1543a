import { mapAhead, retry } from '../../async/index.ts';
import { hasCode, messageOf } from '../../errors/index.ts';
import type { WriteRequest } from '../../events/index.ts';
import { isFault } from '../core/etcd/errors.ts';
import type { RequestBlock } from '../journal/read/archived.ts';
import { JournalChanged } from '../journal/read/journal-store.ts';
import type { ReadParts } from '../journal/read/parts.ts';
import { listRequests, readPack, type RequestListing, type TimeSpan } from './listing.ts';
import { hashOf } from './packs.ts';

type Needs = Pick<ReadParts, 'etcd' | 'layout' | 'logger' | 'archived'>;

/** How many decoded requests a connection keeps. Each takes about 300 bytes. */
const MOST_CACHED = 150_000;

/** Asks for the requests for one subject that ended within a span. */
export interface RequestQuery extends TimeSpan {
  subject: string;
}

type BySubject = ReadonlyMap<string, readonly WriteRequest[]>;

/** The blocks that were used last. A block never changes. */
export class BlockCache {
  readonly #blocks = new Map<string, { bySubject: BySubject; size: number; round: number }>();
  #size = 0;
  #round = 0;

  /** Begins the reads for one set of queries. */
  nextRound(): void {
    this.#round++;
  }

  /**
   * A long read goes through the same blocks in every round. If they do not all fit, pushing out the oldest would push
   * out each block just before it is needed again. So those of the last round stay, and the newcomer is not kept.
   */
  async open({ id, load }: RequestBlock): Promise<BySubject> {
    const block = this.#blocks.get(id) ?? indexOf(await load());
    if (this.#blocks.delete(id)) this.#size -= block.size;
    for (const [oldest, { size, round }] of this.#blocks) {
      if (this.#size + block.size <= MOST_CACHED) break;
      if (round >= this.#round - 1) return block.bySubject;
      this.#blocks.delete(oldest);
      this.#size -= size;
    }
    this.#blocks.set(id, { ...block, round: this.#round });
    this.#size += block.size;
    return block.bySubject;
  }
}

function indexOf(requests: readonly WriteRequest[]): { bySubject: BySubject; size: number } {
  const bySubject = new Map<string, WriteRequest[]>();
  for (const request of requests) {
    if (!bySubject.get(request.subject)?.push(request)) bySubject.set(request.subject, [request]);
  }
  // A small block costs more than its requests.
  return { bySubject, size: requests.length + 4 };
}

/** How a search reads. */
export interface SearchOptions {
  /** The search will be asked many times, so it lists all of etcd's requests once. */
  isLong?: boolean;
  /** Fail if the archive is needed and cannot be read. Otherwise its requests are left out. */
  needsAll?: boolean;
  signal?: AbortSignal | undefined;
}

/** Finds requests by subject and time, in etcd and in the archive. */
export class RequestSearch {
  readonly #parts: Needs;
  readonly #cache: BlockCache;
  readonly #options: SearchOptions;
  #listing: RequestListing | undefined;
  #skipsArchive = false;

  constructor(parts: Needs, cache: BlockCache, options: SearchOptions) {
    this.#parts = parts;
    this.#cache = cache;
    this.#options = options;
  }

  /** False only if the registry is known never to have had requests. A long search finds out first. */
  async mayFindAny(): Promise<boolean> {
    if (this.#options.isLong) await this.#list(undefined);
    return !this.#listing || this.#listing.state !== undefined;
  }

  /** The requests for each query. One request may be there twice. */
  find(queries: readonly RequestQuery[]): Promise<WriteRequest[][]> {
    const when = (error: unknown, failures: number): boolean => {
      this.#listing = undefined;
      return (error instanceof JournalChanged || isFault(error, 'compacted')) && failures < 10;
    };
    return retry(() => this.#find(queries), { when, signal: this.#options.signal });
  }

  async #list(span: TimeSpan | undefined): Promise<RequestListing> {
    const { isLong, signal } = this.#options;
    if (!isLong || !this.#listing) this.#listing = await listRequests(this.#parts, isLong ? undefined : span, signal);
    return this.#listing;
  }

  async #find(queries: readonly RequestQuery[]): Promise<WriteRequest[][]> {
    const { needsAll, signal } = this.#options;
    this.#cache.nextRound();
    const found = queries.map((): WriteRequest[] => []);
    const span = {
      from: queries.reduce((least, { from }) => Math.min(least, from), Infinity),
      to: queries.reduce((most, { to }) => Math.max(most, to), 0),
    };
    const { rev, state, archive, packs } = await this.#list(span);
    const inEtcd = packs
      .filter(({ from, to }) => from <= span.to && to >= span.from)
      .map((pack): RequestBlock => ({
        id: pack.key,
        from: pack.from,
        to: pack.to,
        mayHold: (_, hash) => hash >= pack.lowest && hash <= pack.highest,
        load: () => readPack(this.#parts, pack, rev),
      }));
    await this.#collect(inEtcd, queries, found);
    if (!archive || this.#skipsArchive || span.from > (state?.dropped?.time ?? -Infinity)) return found;
    try {
      const old = { from: span.from, to: Math.min(span.to, state!.dropped!.time) };
      for await (const blocks of (await this.#parts.archived()).requestBlocks(archive, old, signal))
        await this.#collect(blocks, queries, found);
    } catch (error) {
      if (needsAll || !hasCode(error, 'ARCHIVE_UNAVAILABLE', 'CORRUPT')) throw error;
      this.#skipsArchive = true;
      this.#parts.logger.warn(
        { error: messageOf(error) },
        'The users of older changes cannot be read from the archive',
      );
    }
    return found;
  }

  async #collect(
    blocks: readonly RequestBlock[],
    queries: readonly RequestQuery[],
    found: WriteRequest[][],
  ): Promise<void> {
    if (blocks.length === 0) return;
    const hashes = queries.map(({ subject }) => hashOf(subject));
    const work = blocks.flatMap((block) => {
      const asked: number[] = [];
      for (let at = 0; at < queries.length; at++) {
        const { subject, from, to } = queries[at]!;
        if (from <= block.to && to >= block.from && block.mayHold(subject, hashes[at]!)) asked.push(at);
      }
      return asked.length > 0 ? { block, asked } : [];
    });
    const opened = mapAhead(work, async ({ block, asked }) => ({ asked, bySubject: await this.#cache.open(block) }));
    for await (const { asked, bySubject } of opened) {
      this.#options.signal?.throwIfAborted();
      for (const at of asked) {
        const { subject, from, to } = queries[at]!;
        for (const request of bySubject.get(subject) ?? []) {
          if (request.ended >= from && request.ended <= to) found[at]!.push(request);
        }
      }
    }
  }
}
