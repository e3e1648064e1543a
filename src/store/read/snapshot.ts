import { AnnalsError } from '../../errors/index.ts';
import { chunkRefOf, type Stored } from '../codec/envelope.ts';
import type { Context } from '../context.ts';
import type { Position } from '../cursor.ts';
import { isFault } from '../etcd/errors.ts';
import type { LogView } from '../journal/log.ts';
import type { JournalReader, Scope } from '../journal/reader.ts';
import { interestIn } from '../journal/summary.ts';
import type { ReadOptions } from '../options.ts';
import type { Selector } from '../query/selector.ts';

/** A selection's records at one revision. */
export interface Snapshot {
  position: Position;
  /** In path order, ready to decode, beginning after the path `after`. `expected` is how many the caller may want. */
  pages(after?: string, expected?: number): AsyncGenerator<Stored[]>;
}

export function scopeOf(selector: Selector): Scope {
  return { interest: interestIn(selector.stems), wanted: (path) => selector.match(path) !== undefined };
}

/** Reads state as of any retained revision: from etcd while it has that revision, and else by undoing later changes. */
export class Snapshots {
  readonly #context: Context;
  readonly #journal: JournalReader;

  constructor(context: Context, journal: JournalReader) {
    this.#context = context;
    this.#journal = journal;
  }

  /** At `from` if given, else at the point that the options name. */
  async open(selector: Selector, options: ReadOptions, from?: Position): Promise<Snapshot> {
    const { rev, at, signal } = options;
    if (from && (rev !== undefined || at) && (await this.#journal.resolve(options)).position.rev !== from.rev) {
      throw new AnnalsError('INVALID', 'after continues a list at its own revision. Leave out rev and at.');
    }
    const { position, floor } = from
      ? { position: from, floor: (await this.#journal.verify(from, signal)).state.floor }
      : await this.#locate(options);
    const pages = (after = '', expected?: number): AsyncGenerator<Stored[]> =>
      this.#pages(selector, position, position.rev >= floor, { after, expected, signal });
    return { position, pages };
  }

  async #locate(options: ReadOptions): Promise<{ position: Position; floor: number }> {
    if (options.rev === undefined && options.at === undefined) {
      return { position: await this.#journal.log.now(options.signal), floor: 0 };
    }
    const { position, view } = await this.#journal.resolve(options);
    return { position, floor: view.state.floor };
  }

  async *#pages(selector: Selector, position: Position, inEtcd: boolean, reading: Reading): AsyncGenerator<Stored[]> {
    const { codec } = this.#context;
    // Revision 0 is before everything, and etcd cannot be asked for it.
    if (position.rev === 0) return;
    let { after } = reading;
    for (let direct = inEtcd; ; direct = false) {
      try {
        const rest = { ...reading, after };
        const source = direct
          ? this.#stored(selector, position.rev, rest)
          : this.#undone(selector, position, await this.#journal.log.view(reading.signal), rest);
        for await (const page of source) {
          after = page.at(-1)?.path ?? after;
          yield* withChunks(page, (records) => codec.fetchChunks(records, reading.signal));
        }
        return;
      } catch (error) {
        if (!isFault(error, 'compacted')) throw error;
      }
    }
  }

  async *#stored(selector: Selector, rev: number, { after, expected, signal }: Reading): AsyncGenerator<Stored[]> {
    const { etcd, layout, codec } = this.#context;
    const first = `${layout.keyOf(after)}\0`;
    const ranges = selector.ranges.filter(({ end }) => end > first);
    for (const { start, end } of ranges) {
      const range = { start: start > first ? start : first, end };
      for await (const kvs of etcd.pages(range, { rev, limit: expected }, { signal })) {
        yield kvs.map((kv) => codec.stored(kv)).filter(({ path }) => selector.match(path));
      }
    }
  }

  async *#undone(selector: Selector, position: Position, { now }: LogView, reading: Reading): AsyncGenerator<Stored[]> {
    const { interest, wanted } = scopeOf(selector);
    const scope = { interest, wanted: (path: string): boolean => path > reading.after && wanted(path) };
    const enough = selector.onlyPath ? 1 : Infinity;
    const before = await this.#journal.undo(position, now.rev, scope, { enough, signal: reading.signal });
    const restored = [...before.values()].filter((stored) => stored !== undefined).sort(byPath);
    let next = 0;
    if (before.size < enough) {
      for await (const page of this.#stored(selector, now.rev, reading)) {
        const [start, last] = [next, page.at(-1)?.path ?? ''];
        while (next < restored.length && restored[next]!.path <= last) next++;
        yield [...page.filter(({ path }) => !before.has(path)), ...restored.slice(start, next)].sort(byPath);
      }
    }
    yield restored.slice(next);
  }
}

interface Reading {
  after: string;
  expected: number | undefined;
  signal: AbortSignal | undefined;
}

function byPath(a: Stored, b: Stored): number {
  return a.path < b.path ? -1 : 1;
}

/** A page of small references may stand for gigabytes, so it is cut after each large value, which is let go after use. */
async function* withChunks(
  page: Stored[],
  fetch: (records: Stored[]) => Promise<void> | undefined,
): AsyncGenerator<Stored[]> {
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
