import { isDeepStrictEqual } from 'node:util';
import { AnnalsError } from '../../../errors/index.ts';
import type { Entry, Event, InvalidMarker, InvalidRecord } from '../../../events/index.ts';
import { addProvenance } from '../../core/codec/codec.ts';

/** What a record is filed under in an index. */
export type IndexKey = string | number | boolean;

/** Gives the keys that a record is filed under: one, several or none. */
export type Indexer<T = unknown> = (value: T, entry: Entry<T>) => IndexKey | readonly IndexKey[] | null | undefined;

/** A record in a view. It is frozen. */
export interface ViewEntry<T = unknown> extends Readonly<Entry<T>> {
  /** What is stored now cannot be read, and this is the last value that could. */
  readonly invalid?: InvalidRecord;
}

/** A difference between what a view held and what it holds. */
export type ViewChange<T = unknown> = Readonly<
  | { type: 'create'; key: string; value: T; previous?: undefined }
  | { type: 'update'; key: string; value: T; previous: T }
  | { type: 'delete'; key: string; value?: undefined; previous: T }
  | ({ type: 'invalid' } & InvalidRecord)
>;

interface Row {
  entry: ViewEntry;
  /** The keys that the row is filed under, for each index in turn. */
  filed: (readonly IndexKey[])[];
}

function entryOf(event: Event): ViewEntry {
  const { key, value, rev, createRev, time, actor, ttl, reason, manager, release, owner, aliasOf } = event;
  const entry: Entry = { key, value, rev, createRev, time: event.cause === 'outside' ? undefined : time, actor };
  if (ttl !== undefined) entry.ttl = ttl;
  addProvenance(entry, { reason, manager, release, owner, aliasOf }, event.encrypted === true);
  return Object.freeze(entry);
}

function inPathOrder<T extends { key: string }>(items: Iterable<T>): T[] {
  return [...items].sort((a, b) => (a.key < b.key ? -1 : 1));
}

function difference(key: string, before: ViewEntry | undefined, after: ViewEntry | undefined): ViewChange | undefined {
  if (!after) return before && { type: 'delete', key, previous: before.value };
  if (!before) return { type: 'create', key, value: after.value };
  return { type: 'update', key, value: after.value, previous: before.value };
}

/** Records by path and by index, folded from events. */
export class ViewTable {
  readonly #indexers: [name: string, indexer: Indexer][];
  readonly #indexes: Map<IndexKey, Set<Row>>[];
  readonly #rows = new Map<string, Row>();
  readonly #invalid = new Map<string, InvalidRecord>();
  #sorted: readonly ViewEntry[] | undefined;

  constructor(indexers: Readonly<Record<string, Indexer>>) {
    this.#indexers = Object.entries(indexers);
    this.#indexes = this.#indexers.map(([name, indexer]) => {
      if (typeof indexer === 'function') return new Map();
      throw new AnnalsError('INVALID', `The index ${name} must be a function from a value to its keys.`);
    });
  }

  get size(): number {
    return this.#rows.size;
  }

  get invalid(): InvalidRecord[] {
    return inPathOrder(this.#invalid.values());
  }

  get(path: string): ViewEntry | undefined {
    return this.#rows.get(path)?.entry;
  }

  list(): readonly ViewEntry[] {
    return (this.#sorted ??= Object.freeze(inPathOrder(Array.from(this.#rows.values(), ({ entry }) => entry))));
  }

  by(name: string, key: IndexKey): ViewEntry[] {
    const index = this.#indexes[this.#indexers.findIndex(([known]) => known === name)];
    if (!index) throw new AnnalsError('INVALID', `This view has no index ${name}. Declare it under indexes.`);
    return inPathOrder(Array.from(index.get(key) ?? [], ({ entry }) => entry));
  }

  apply(event: Event | InvalidMarker): ViewChange | undefined {
    const { key, rev } = event;
    if (event.type === 'invalid') return this.#flag({ key, rev, error: event.error, code: event.code });
    const before = this.get(key);
    let row: Row | undefined;
    if (event.type !== 'delete') {
      const entry = entryOf(event);
      row = { entry, filed: [] };
      for (const [name, indexer] of this.#indexers) {
        try {
          row.filed.push([indexer(entry.value, entry) ?? []].flat());
        } catch {
          // The indexer's error may quote the value, so it is not passed on.
          return this.#flag({ key, rev, error: `the index ${name} threw on it`, code: 'INVALID' });
        }
      }
    }
    this.#invalid.delete(key);
    this.#set(key, row);
    return difference(key, before, row?.entry);
  }

  /** Takes over the last valid values that only `old` has, and tells how this table differs from it. */
  takeOverFrom(old: ViewTable): ViewChange[] {
    const changes: ViewChange[] = [];
    for (const { key, value } of old.list()) {
      if (!this.#rows.has(key) && !this.#invalid.has(key)) changes.push({ type: 'delete', key, previous: value });
    }
    for (const entry of this.list()) {
      const before = old.get(entry.key);
      const isSame = before && !before.invalid && isDeepStrictEqual(before.value, entry.value);
      if (!isSame) changes.push(difference(entry.key, before, entry)!);
    }
    for (const invalid of this.invalid) {
      this.#set(invalid.key, old.#rows.get(invalid.key));
      const change = this.#flag(invalid);
      if (!isDeepStrictEqual(old.#invalid.get(invalid.key), invalid)) changes.push(change);
    }
    return changes;
  }

  #flag(invalid: InvalidRecord): ViewChange {
    this.#invalid.set(invalid.key, Object.freeze(invalid));
    const row = this.#rows.get(invalid.key);
    if (row) this.#set(invalid.key, { ...row, entry: Object.freeze({ ...row.entry, invalid }) });
    return { type: 'invalid', ...invalid };
  }

  #set(path: string, row: Row | undefined): void {
    const old = this.#rows.get(path);
    for (const [place, index] of this.#indexes.entries()) {
      for (const key of old?.filed[place] ?? []) {
        if (index.get(key)?.delete(old!) && index.get(key)!.size === 0) index.delete(key);
      }
      for (const key of row?.filed[place] ?? []) index.set(key, (index.get(key) ?? new Set<Row>()).add(row!));
    }
    if (row) this.#rows.set(path, row);
    else this.#rows.delete(path);
    this.#sorted = undefined;
  }
}
