import { AnnalsError } from '../../errors/index.ts';
import type { WriteRequest } from '../../events/index.ts';
import type { Position } from '../core/cursor.ts';
import { jsonBytes, REQUEST_BYTES } from '../core/etcd/types.ts';
import type { Layout } from '../core/layout.ts';
import type { CallOptions } from '../core/options.ts';
import { oldestOf } from '../journal/read/journal-store.ts';
import type { ReadParts } from '../journal/read/parts.ts';
import type { Authors } from './authors.ts';
import { markHeard } from './heard.ts';
import type { TimeSpan } from './listing.ts';
import { LONGEST_SKEW_MS, LOOK_BACK_MS } from './match.ts';
import { byPeriod, HOUR_MS, identityOf, packRun, withoutCopies, type PackWrite } from './packs.ts';
import { tidyRequests } from './upkeep.ts';

type Needs = Pick<
  ReadParts,
  'settings' | 'etcd' | 'layout' | 'catalog' | 'logger' | 'clock' | 'gauge' | 'journalStore' | 'reader'
> & { authors: Authors };

const MOST_IN_A_RUN = 16_384;
/** A writer tidies after this many runs, since it may write far more often than the keeper looks. */
const RUNS_BETWEEN_TIDYING = 16;

function bytesOf(packs: readonly PackWrite[]): number {
  return packs.reduce((sum, { put, value }) => sum + put.length + value.length, 0);
}

/** Packs requests as runs that each fit into one transaction. */
export function* runsFor(layout: Layout, requests: readonly WriteRequest[]): Generator<PackWrite[]> {
  for (const some of byPeriod(requests, HOUR_MS).values()) {
    const packs = some.length <= MOST_IN_A_RUN && packRun(layout, some);
    if (packs && bytesOf(packs) <= REQUEST_BYTES) yield packs;
    else {
      some.sort((a, b) => a.ended - b.ended);
      for (const half of [some.splice(0, some.length >> 1), some]) yield* runsFor(layout, half);
    }
  }
}

/** Stores the write requests that a cluster received. They are no records, and make no events. */
export class RequestLog {
  readonly #parts: Needs;
  #isOpen = false;
  #room = 0;
  #runsSinceTidying = 0;

  constructor(parts: Needs) {
    this.#parts = parts;
  }

  /** Marks the registry as one that has requests. From then on, readers look for them. */
  async open({ signal }: CallOptions = {}): Promise<void> {
    const { settings, etcd, layout, catalog } = this.#parts;
    if (settings.readOnly) throw new AnnalsError('FORBIDDEN', 'A read-only connection cannot store requests.');
    if (this.#isOpen) return;
    await catalog.admit();
    const checks = [{ key: layout.requestState, is: 'rev' as const, value: 0 }];
    await etcd.txn({ checks, success: [{ put: layout.requestState, value: jsonBytes({}) }] }, { signal });
    this.#isOpen = true;
  }

  /**
   * Stores requests, which is safe to repeat. It fails with `NO_SPACE` if etcd's share is full of requests that the
   * archive does not have yet.
   */
  async add(requests: readonly WriteRequest[], { signal }: CallOptions = {}): Promise<void> {
    await this.open({ signal });
    for (const packs of runsFor(this.#parts.layout, requests)) {
      if (this.#room <= 0 || this.#runsSinceTidying >= RUNS_BETWEEN_TIDYING) {
        this.#room = await tidyRequests(this.#parts, signal);
        this.#runsSinceTidying = 0;
      }
      if (this.#room <= 0) {
        const message =
          'etcd holds as many requests as it may, and the archive has not taken them. Run `annals status`.';
        throw new AnnalsError('NO_SPACE', message);
      }
      await this.#parts.etcd.txn({ success: packs }, { signal });
      this.#room -= bytesOf(packs);
      this.#runsSinceTidying++;
    }
  }

  /** Those of these requests that are not stored yet. */
  async unknown(requests: readonly WriteRequest[], { signal }: CallOptions = {}): Promise<WriteRequest[]> {
    const distinct = withoutCopies(requests);
    if (distinct.length === 0) return [];
    const queries = distinct.map(({ subject, ended }) => ({ subject, from: ended, to: ended }));
    const found = await this.#parts.authors.search({ signal }).find(queries);
    return distinct.filter((request, at) => !found[at]!.some((other) => identityOf(other) === identityOf(request)));
  }

  /** Notes that every request of a stretch has been stored. A listener also says by when it will have called again. */
  markHeard(stretch: TimeSpan, options: CallOptions & { listeningUntil?: number }): Promise<void> {
    return markHeard(this.#parts, stretch, options);
  }

  /** Calls `onMatch` with the request of each named change that the registry recorded within a span, or soon after. */
  async findMatches(
    span: TimeSpan,
    onMatch: (request: WriteRequest) => void,
    { signal }: CallOptions = {},
  ): Promise<void> {
    const { journalStore, reader, authors, clock } = this.#parts;
    const view = await journalStore.view(signal);
    const oldest = oldestOf(view);
    const [from, to] = [span.from - LONGEST_SKEW_MS, span.to + LOOK_BACK_MS];
    if (to <= oldest.clock || from > clock.now()) return;
    const at = async (time: number): Promise<Position> =>
      (await reader.resolve({ at: new Date(time), signal })).position;
    const [start, end] = [from > oldest.clock ? await at(from) : oldest, to < clock.now() ? await at(to) : view.now];
    const search = authors.search({ isLong: true, signal });
    const filter = { wanted: (path: string): boolean => authors.mayName(path), reuseBuffers: true };
    for await (const revisions of reader.read(start, end.rev, filter, signal))
      await authors.name(revisions, search, onMatch);
  }
}
