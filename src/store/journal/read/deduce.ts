import type { StoredRecord } from '../../core/codec/envelope.ts';
import type { Kv } from '../../core/etcd/types.ts';
import type { CoreParts } from '../../core/parts.ts';
import type { OutboxEntry } from '../format/outbox.ts';
import type { CompactedRange } from './compacted-range.ts';

type Needs = Pick<CoreParts, 'etcd' | 'layout' | 'codec'>;

/** A change that no batch made. A delete has no `record`. */
export interface DeducedChange {
  rev: number;
  path: string;
  record?: StoredRecord;
  /** The last revision at which the change had surely not happened yet. */
  after: number;
}

type RecordRevisions = Map<string, Pick<Kv, 'rev' | 'createRev'>>;

/** Each record's revisions as etcd has them at `rev`. */
export async function readRecordRevisions(
  { etcd, layout }: Needs,
  rev: number,
  signal?: AbortSignal,
): Promise<RecordRevisions> {
  const versions: RecordRevisions = new Map();
  for await (const page of etcd.pages(layout.records, { rev, keysOnly: true }, { signal })) {
    for (const kv of page) versions.set(layout.pathOf(kv.key), { rev: kv.rev, createRev: kv.createRev });
  }
  return versions;
}

/**
 * Deduces the expiries and outside edits in a compacted range. An edit that is still there gets its true revision. A
 * delete gets the latest revision at which it can have happened, so that no consumer resumes past it unseen.
 */
export class Deduction {
  readonly #range: CompactedRange;
  readonly #expected: Map<string, number>;
  readonly #actual: RecordRevisions;
  readonly #deduced: DeducedChange[] = [];

  /** `expected` is each record's revision where the range begins, and `actual` where it ends. */
  constructor(range: CompactedRange, expected: Map<string, number>, actual: RecordRevisions) {
    this.#range = range;
    this.#expected = expected;
    this.#actual = actual;
  }

  /** Takes in the range's next batch. */
  follow({ rev, writes }: OutboxEntry): void {
    for (const { path, bytes, fresh } of writes) {
      if (bytes) this.#put(path, rev, fresh);
      else this.#expected.delete(path);
    }
  }

  /** When the record that was put at `rev` was created. Undefined if that record has been deleted since. */
  createRevOf(path: string, rev: number): number | undefined {
    const createRev = this.#actual.get(path)?.createRev;
    return createRev !== undefined && createRev <= rev ? createRev : undefined;
  }

  /** The deduced changes in order. Call this after every batch has been passed to {@link follow}. */
  async conclude({ etcd, layout, codec }: Needs): Promise<DeducedChange[]> {
    const { after, through } = this.#range;
    const edited = [...this.#actual].filter(([path, { rev }]) => rev > after && this.#expected.get(path) !== rev);
    await Promise.all(
      edited.map(async ([path, { rev }]) => {
        this.#put(path, rev, false);
        const { kv } = await etcd.get({ get: layout.keyOf(path), rev: through });
        this.#deduced.push({ rev, path, record: codec.stored(kv!), after: rev });
      }),
    );
    for (const path of this.#expected.keys()) if (!this.#actual.has(path)) this.#deletedBy(path, through);
    return this.#deduced.sort((a, b) => a.rev - b.rev);
  }

  /** A put that created a record which we thought present shows that the record was deleted before. */
  #put(path: string, rev: number, fresh: boolean): void {
    const created = this.createRevOf(path, rev) ?? (fresh ? rev : undefined);
    if (created !== undefined) this.#deletedBy(path, created - 1);
    this.#expected.set(path, rev);
  }

  #deletedBy(path: string, latest: number): void {
    const after = this.#expected.get(path);
    const rev = this.#range.lastForeignRevision(latest);
    if (after !== undefined && rev !== undefined && rev > after) this.#deduced.push({ rev, path, after });
  }
}
