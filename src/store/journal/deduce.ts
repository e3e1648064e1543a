import type { Stored } from '../codec/envelope.ts';
import type { Context } from '../context.ts';
import type { Kv } from '../etcd/types.ts';
import type { OutboxEntry } from './outbox.ts';
import type { Stretch } from './stretch.ts';

/** A change that no batch made. A delete has no `record`. */
export interface Deduced {
  rev: number;
  path: string;
  record?: Stored;
  /** The last revision at which it had surely not happened yet. */
  after: number;
}

type Versions = Map<string, Pick<Kv, 'rev' | 'createRev'>>;

/** Each record's revisions as etcd has them at `rev`. */
export async function readVersions({ etcd, layout }: Context, rev: number, signal?: AbortSignal): Promise<Versions> {
  const versions: Versions = new Map();
  for await (const page of etcd.pages(layout.records, { rev, keysOnly: true }, { signal })) {
    for (const kv of page) versions.set(layout.pathOf(kv.key), { rev: kv.rev, createRev: kv.createRev });
  }
  return versions;
}

/**
 * Deduces what no batch did in a stretch. An edit that is still there has its true revision. A delete takes the latest
 * revision at which it can have happened, so that no consumer resumes past it without having seen it.
 */
export class Detective {
  readonly #stretch: Stretch;
  readonly #expected: Map<string, number>;
  readonly #actual: Versions;
  readonly #deduced: Deduced[] = [];

  /** `expected` is each record's revision where the stretch begins, and `actual` where it ends. */
  constructor(stretch: Stretch, expected: Map<string, number>, actual: Versions) {
    this.#stretch = stretch;
    this.#expected = expected;
    this.#actual = actual;
  }

  /** Takes in the stretch's next batch. */
  follow({ rev, writes }: OutboxEntry): void {
    for (const { path, bytes, fresh } of writes) {
      if (bytes) this.#put(path, rev, fresh);
      else this.#expected.delete(path);
    }
  }

  /** When the record that a put at `rev` belongs to was created, if it is still there to ask. */
  createRevOf(path: string, rev: number): number | undefined {
    const createRev = this.#actual.get(path)?.createRev;
    return createRev !== undefined && createRev <= rev ? createRev : undefined;
  }

  /** All that it has deduced, in order, once every batch is followed. */
  async conclude({ points, layout, codec }: Context): Promise<Deduced[]> {
    const { after, through } = this.#stretch;
    const edited = [...this.#actual].filter(([path, { rev }]) => rev > after && this.#expected.get(path) !== rev);
    await Promise.all(
      edited.map(async ([path, { rev }]) => {
        this.#put(path, rev, false);
        const { kv } = await points.get({ get: layout.keyOf(path), rev: through });
        this.#deduced.push({ rev, path, record: codec.stored(kv!), after: rev });
      }),
    );
    for (const path of this.#expected.keys()) if (!this.#actual.has(path)) this.#deletedBy(path, through);
    return this.#deduced.sort((a, b) => a.rev - b.rev);
  }

  /** A put that created a record which we thought present reveals a delete. */
  #put(path: string, rev: number, fresh: boolean): void {
    const created = this.createRevOf(path, rev) ?? (fresh ? rev : undefined);
    if (created !== undefined) this.#deletedBy(path, created - 1);
    this.#expected.set(path, rev);
  }

  #deletedBy(path: string, latest: number): void {
    const after = this.#expected.get(path);
    const rev = this.#stretch.lastHole(latest);
    if (after !== undefined && rev !== undefined && rev > after) this.#deduced.push({ rev, path, after });
  }
}
