import { ahead } from '../../../async/index.ts';
import type { Entry } from '../../../events/index.ts';
import { keyAt } from '../../../keys/key.ts';
import type { Predicate } from '../../../query/index.ts';
import type { Selector } from '../../core/selector.ts';
import type { LiveParts } from '../parts.ts';
import type { ObjectTable } from './objects.ts';

export type Needs = Pick<LiveParts, 'records'>;

/** The most entries of the first scan that wait for their calls. Any more are read again when their turn comes. */
const MOST_KEPT = 1000;
/** How many entries are read together. Gets that are made at once share one request. */
export const READ_AHEAD = 256;

/** The entries for a controller's next calls. No other value is held, so memory does not grow with the records' size. */
export class EntryReader {
  readonly #parts: Needs;
  readonly #table: ObjectTable;
  readonly #selector: Selector;
  readonly #query: Predicate | undefined;
  readonly #ready = new Map<string, Entry | Promise<Entry | undefined>>();

  constructor(parts: Needs, table: ObjectTable, selector: Selector, query: Predicate | undefined) {
    this.#parts = parts;
    this.#table = table;
    this.#selector = selector;
    this.#query = query;
  }

  /** Keeps an entry that was just read, if there is room. */
  offer(id: string, entry: Entry): void {
    if (this.#ready.size < MOST_KEPT) this.#ready.set(id, entry);
  }

  /** Forgets the entry of an object that has changed. */
  drop(id: string): void {
    this.#ready.delete(id);
  }

  clear(): void {
    this.#ready.clear();
  }

  /**
   * An object's entry. When few are left, those of the `next` ids are read. Undefined if the record has left
   * its path or the query, which the watch has yet to report.
   */
  take(id: string, next: () => string[]): Entry | Promise<Entry | undefined> {
    const kept = this.#ready.get(id);
    this.#ready.delete(id);
    if (kept && this.#ready.size >= READ_AHEAD / 2) return kept;
    const entry = kept ?? this.#read(id);
    for (const other of next()) {
      if (!this.#ready.has(other) && this.#table.get(other)?.paths.length)
        this.#ready.set(other, ahead(this.#read(other)));
    }
    return entry;
  }

  async #read(id: string): Promise<Entry | undefined> {
    const { key } = this.#table.get(id)!;
    const entry = await this.#parts.records.get(keyAt(key, this.#selector.match(key)!.definition), {});
    return entry && (this.#query?.(entry.value) ?? true) ? entry : undefined;
  }
}
