import { abortable } from '../../../async/index.ts';
import type { Entry } from '../../../events/index.ts';
import type { Definition, Key } from '../../../keys/index.ts';
import { entryOf, invalidError } from '../../core/codec/codec.ts';
import type { StoredRecord } from '../../core/codec/envelope.ts';
import type { KeyRead } from '../../core/etcd/point-reads.ts';
import { under } from '../../core/etcd/types.ts';
import type { CallOptions, ReadOptions } from '../../core/options.ts';
import { Selector } from '../../core/selector.ts';
import type { RecordParts } from '../parts.ts';

type Needs = Pick<RecordParts, 'etcd' | 'layout' | 'catalog' | 'codec' | 'meter' | 'snapshots' | 'authors'>;

/** One etcd key as it was read, with its record ready to decode. */
export interface RecordRead extends KeyRead {
  key: string;
  stored: StoredRecord | undefined;
}

function isPresent({ rev, at }: ReadOptions): boolean {
  return rev === undefined && at === undefined;
}

/** Reads single records, as entries or as they are stored. */
export class RecordReader {
  readonly #parts: Needs;

  constructor(parts: Needs) {
    this.#parts = parts;
  }

  /** One record, now or as of a point in the past. It throws if the record is there but cannot be read. */
  async get(target: Key | string, options: ReadOptions, withUser = false): Promise<Entry | undefined> {
    const { catalog, layout, authors } = this.#parts;
    const found = catalog.keyOf(target, options.signal);
    const key = found instanceof Promise ? await found : found;
    // The present is read directly, because one more promise would slow a get by a few percent.
    const stored = isPresent(options)
      ? (await this.readKey(layout.keyOf(key.path), options)).stored
      : await this.stored(key, options);
    const entry = this.entryOf(stored, key.definition);
    if (!withUser || !entry || !key.definition.source) return entry;
    return Object.assign(entry, await authors.of(stored!, options.signal));
  }

  /** One record as it is stored, now or as of a point in the past. */
  async stored(target: Key | string, options: ReadOptions): Promise<StoredRecord | undefined> {
    const { catalog, layout } = this.#parts;
    if (isPresent(options)) return (await this.readKey(layout.keyOf(String(target)), options)).stored;
    const snapshot = await this.#parts.snapshots.open(await Selector.of(catalog, target), options);
    for await (const [stored] of snapshot.pages()) if (stored) return stored;
    return undefined;
  }

  /** Everything that etcd holds under a collection's root now, whether or not it can be read as a record. */
  async *storedUnder(
    root: string,
    { keysOnly, signal }: CallOptions & { keysOnly: boolean },
  ): AsyncGenerator<StoredRecord> {
    const { etcd, layout, codec } = this.#parts;
    for await (const page of etcd.pages(under(layout.keyOf(`${root}/`)), { keysOnly }, { signal })) {
      yield* page.map((kv) => codec.stored(kv));
    }
  }

  /** One etcd key, now or at a revision that etcd still has. */
  async readKey(key: string, { rev: at, signal }: Omit<ReadOptions, 'at'>): Promise<RecordRead> {
    const { etcd, codec, catalog } = this.#parts;
    // An import may have filled the prefix since it was found empty, and that shifts the revisions.
    if (!catalog.format) await abortable(catalog.refresh(), signal);
    const { kv, rev } = await abortable(etcd.get({ get: key, rev: at }), signal);
    const stored = kv && codec.stored(kv);
    const fetching = codec.fetchChunks([stored], signal);
    if (fetching) await fetching;
    return { key, kv, rev, stored };
  }

  /** Decodes a record. It throws if the record cannot be read. */
  entryOf(stored: StoredRecord | undefined, definition: Definition): Entry | undefined {
    if (!stored) return undefined;
    const decoded = this.#parts.codec.decode(stored, definition);
    if (decoded.invalid) throw invalidError(decoded.invalid);
    this.#parts.meter.count('reads', 1);
    return entryOf(stored, decoded);
  }
}
