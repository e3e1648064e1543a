import { once } from '../../../async/index.ts';
import type { Authorship } from '../../../events/index.ts';
import type { Revision } from '../../journal/format/revision.ts';
import type { ChangeFilter } from '../../journal/read/archived.ts';
import type { ReadParts } from '../../journal/read/parts.ts';
import type { Authors } from '../../requests/authors.ts';
import { listRequests } from '../../requests/listing.ts';
import { LONGEST_SKEW_MS } from '../../requests/match.ts';
import type { RequestSearch } from '../../requests/search.ts';
import { type ChangeSource, revisionsIn } from './change-sources.ts';

type Needs = Pick<ReadParts, 'etcd' | 'layout' | 'logger' | 'reader' | 'archived'> & { authors: Authors };

/** A change whose user is known. */
export interface NamedChange extends Authorship {
  key: string;
  rev: number;
}

/** Finds the users of a source's changes, by the same rules as history does. */
export class SourceAuthors {
  readonly #parts: Needs;
  readonly #signal: AbortSignal;
  readonly #search: RequestSearch;
  readonly #stores = once(() => this.#listStores());

  constructor(parts: Needs, signal: AbortSignal) {
    this.#parts = parts;
    this.#signal = signal;
    this.#search = parts.authors.search({ isLong: true, needsAll: true, signal });
  }

  /** A number that changes when requests arrive that could name a source's changes. It is 0 while there are none. */
  async versionOf({ lastClock }: ChangeSource): Promise<number> {
    const stores = (await this.#stores()).filter(({ from }) => from <= lastClock + 2 * LONGEST_SKEW_MS);
    return stores.reduce((newest, { stored }) => Math.max(newest, stored), 0);
  }

  /** Gives each change its `authorship`, where that is known. */
  async name(revisions: Revision[]): Promise<void> {
    await this.#parts.authors.name(revisions, this.#search);
  }

  async *read(source: ChangeSource, { under, wanted }: ChangeFilter): AsyncGenerator<NamedChange[]> {
    const { authors } = this.#parts;
    const filter = { under, wanted: (path: string) => wanted(path) && authors.mayName(path), reuseBuffers: true };
    for await (const revisions of revisionsIn(this.#parts, source, filter, this.#signal)) {
      await this.name(revisions);
      yield revisions.flatMap(({ rev, changes }) =>
        changes.flatMap(({ path, authorship }) => (authorship ? { key: path, rev, ...authorship } : [])),
      );
    }
  }

  /** The packs in etcd, and the archive's files if etcd has dropped any request. */
  async #listStores(): Promise<{ from: number; stored: number }[]> {
    const { packs, state, archive } = await listRequests(this.#parts, undefined, this.#signal);
    const stores: { from: number; stored: number }[] = [...packs];
    if (!archive || !state?.dropped) return stores;
    for await (const file of (await this.#parts.archived()).requestFiles(archive, this.#signal)) stores.push(file);
    return stores;
  }
}
