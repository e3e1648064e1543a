import { AnnalsError } from '../../../errors/index.ts';
import { chunkRefOf, type StoredRecord } from '../../core/codec/envelope.ts';
import type { Position } from '../../core/cursor.ts';
import type { ReadOptions } from '../../core/options.ts';
import type { Selector } from '../../core/selector.ts';
import type { ReadParts } from '../../journal/read/parts.ts';
import { recordsAt, type StateParts } from '../../journal/read/past-state.ts';

type Needs = Pick<ReadParts, StateParts | 'reader'>;

/** A selection's records at one revision. */
export interface Snapshot {
  position: Position;
  /** The records after the path `after`, in path order and ready to decode. `expected` sizes the first page. */
  pages(after?: string, expected?: number): AsyncGenerator<StoredRecord[]>;
}

/** Reads a selection's records as of any retained revision. */
export class Snapshots {
  readonly #parts: Needs;

  constructor(parts: Needs) {
    this.#parts = parts;
  }

  /** The snapshot is at `from` if that is given, and else at the point that the options name. */
  async open(selector: Selector, options: ReadOptions, from?: Position): Promise<Snapshot> {
    const parts = this.#parts;
    const { signal } = options;
    const { position, floor } = await this.#locate(options, from);
    async function* pages(after?: string, limit?: number): AsyncGenerator<StoredRecord[]> {
      for await (const page of recordsAt(parts, position, { selector, after, limit, floor, signal })) {
        yield* withChunks(page, (records) => parts.codec.fetchChunks(records, signal));
      }
    }
    return { position, pages };
  }

  async #locate(options: ReadOptions, from?: Position): Promise<{ position: Position; floor: number }> {
    const { reader, journalStore } = this.#parts;
    const { rev, at, signal } = options;
    const named = rev === undefined && at === undefined ? undefined : await reader.resolve(options);
    if (from && named && named.position.rev !== from.rev) {
      throw new AnnalsError('INVALID', 'after continues a list at its own revision. Leave out rev and at.');
    }
    if (from) return { position: from, floor: (await reader.verify(from, signal)).state.floor };
    return { position: named?.position ?? (await journalStore.now(signal)), floor: named?.view.state.floor ?? 0 };
  }
}

/** Cuts a page after each large value, and releases the value after use. Its references may stand for gigabytes. */
async function* withChunks(
  page: StoredRecord[],
  fetch: (records: StoredRecord[]) => Promise<void> | undefined,
): AsyncGenerator<StoredRecord[]> {
  let start = 0;
  for (let index = 0; index < page.length; index++) {
    const stored = page[index]!;
    if (!chunkRefOf(stored.bytes)) continue;
    await fetch([stored]);
    yield page.slice(start, (start = index + 1));
    stored.body = undefined;
  }
  yield start === 0 ? page : page.slice(start);
}
