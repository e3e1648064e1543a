import { SharedWork } from '../../../async/index.ts';
import { byPath, type StoredRecord } from '../../core/codec/envelope.ts';
import type { Position } from '../../core/cursor.ts';
import type { Selector } from '../../core/selector.ts';
import { refuseLost } from '../format/revision.ts';
import type { JournalView } from './journal-store.ts';
import { allChanges, changeFilterOf, type JournalReader } from './reader.ts';
import { RecordSorter } from './record-sorter.ts';

/** How many large results are kept for the next page of a list, and for how long. */
const MOST_KEPT = 4;
const KEEP_MS = 60_000;

/** What must be put back to turn the state at revision `through` into the state at an earlier position. */
export interface Undo {
  through: number;
  /** The earlier version of each record that has changed since. */
  earlier: RecordSorter;
  /** Call this once etcd has compacted `through`. */
  forget(): void;
}

/** Works out how to undo recent history. Readers of the same state share the work, as do the pages of one list. */
export class Undos {
  readonly #reader: JournalReader;
  readonly #running = new SharedWork<Undo>();
  readonly #kept = new Map<string, { undo: Undo; timer: NodeJS.Timeout }>();

  constructor(reader: JournalReader) {
    this.#reader = reader;
  }

  async of(view: JournalView, from: Position, selector: Selector | undefined, signal?: AbortSignal): Promise<Undo> {
    // A purge raises the floor, and what was read before it may hold purged values.
    const key = `${from.rev} ${from.batch} ${view.state.floor} ${selector?.identity}`;
    const kept = this.#kept.get(key);
    kept?.timer.refresh();
    return (
      kept?.undo ??
      this.#running.join(key, signal, async (wanted) => {
        const through = view.now.rev;
        const earlier = await this.#earlierVersions(from, through, selector, wanted);
        const undo = { through, earlier, forget: () => this.#forget(key) };
        if (earlier.isLarge) this.#keep(key, undo);
        return undo;
      })
    );
  }

  #keep(key: string, undo: Undo): void {
    if (this.#kept.size === MOST_KEPT) this.#forget(this.#kept.keys().next().value!);
    this.#kept.set(key, { undo, timer: setTimeout(() => this.#forget(key), KEEP_MS).unref() });
  }

  #forget(key: string): void {
    clearTimeout(this.#kept.get(key)?.timer);
    this.#kept.delete(key);
  }

  async #earlierVersions(
    from: Position,
    through: number,
    selector: Selector | undefined,
    signal: AbortSignal,
  ): Promise<RecordSorter> {
    const earlier = new RecordSorter(byPath);
    const seen = new Set<string>();
    const { under, wanted } = selector ? changeFilterOf(selector) : allChanges;
    const filter = { under, wanted: (path: string): boolean => !seen.has(path) && wanted(path), reuseBuffers: true };
    const isOneRecord = selector?.onlyPath !== undefined;
    for await (const revisions of this.#reader.read(from, through, filter, signal)) {
      const found: StoredRecord[] = [];
      for (const revision of revisions) {
        if (isOneRecord && seen.size > 0) break;
        refuseLost(revision);
        for (const { path, previous } of revision.changes) {
          if (previous && !seen.has(path)) found.push(previous);
          seen.add(path);
        }
      }
      await earlier.add(found);
      if (isOneRecord && seen.size > 0) break;
    }
    return earlier;
  }
}
