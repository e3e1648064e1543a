import { setImmediate } from 'node:timers/promises';
import { ahead } from '../../../async/index.ts';
import { type Get, getRange, type Kv, type Range, type RangeResult, under } from './types.ts';

const FIRST_PAGE = 500;
const PAGE_BYTES = 2 * 2 ** 20;
/** etcd limits a page only by its number of keys. This bounds a page where large values follow small ones. */
const LONGEST_PAGE = 2000;
/** A range with more pages than this left in it is worth narrowing. */
const PAGES_IN_REACH = 16;

/** `limit` is how many keys the caller expects to want. It only shortens the first page. */
export interface PageOptions extends Pick<Get, 'rev' | 'keysOnly' | 'limit'> {
  /** The size that pages aim at. */
  pageBytes?: number;
}

/** Reads a range at one revision, a page ahead of the consumer. */
export async function* pages(
  read: (get: Get) => Promise<RangeResult & { rev: number }>,
  range: Range,
  { rev: at, keysOnly, limit: expected = FIRST_PAGE, pageBytes = PAGE_BYTES }: PageOptions,
): AsyncGenerator<Kv[]> {
  const bound = new PageEnd(range.end);
  let [end, limit] = [range.end, Math.min(expected, FIRST_PAGE)];
  let page = await read(getRange(range, { rev: at, keysOnly, limit }));
  const rev = at ?? page.rev;
  while (page.more || end < range.end) {
    const { kvs, more, count } = page;
    const start = more ? `${kvs.at(-1)!.key}\0` : end;
    if (more) {
      const bytes = kvs.reduce((sum, kv) => sum + kv.key.length + kv.value.length, 0);
      limit = Math.min(Math.ceil((pageBytes * kvs.length) / bytes), limit * 4, LONGEST_PAGE);
      if (count > PAGES_IN_REACH * limit) end = bound.narrow(kvs[0]!.key, kvs.at(-1)!.key, end);
    } else end = bound.widen(end);
    const next = ahead(read(getRange({ start, end }, { rev, keysOnly, limit })));
    // The request is sent only in a turn of the event loop, and a busy consumer may not allow one until it needs the
    // page.
    await setImmediate();
    if (kvs.length > 0) yield kvs;
    page = await next;
  }
  yield page.kvs;
}

/**
 * Chooses where a page's range ends: at the end of the keys that share some prefix. For each page, etcd counts every
 * key in the range, so always asking for all the rest would take quadratic time.
 */
class PageEnd {
  readonly #last: string;
  #stem = '';
  #step = 1;

  constructor(last: string) {
    this.#last = last;
  }

  /** Narrows the range to the prefix that a page's first and last key share, if that ends before `end`. */
  narrow(first: string, last: string, end: string): string {
    let shared = 0;
    while (shared < first.length && first[shared] === last[shared]) shared++;
    if (this.#endOf(last.slice(0, shared)) >= end) return end;
    [this.#stem, this.#step] = [last.slice(0, shared), 1];
    return this.#endOf(this.#stem);
  }

  /** Widens the range past `end`. Each step is longer than the last. */
  widen(end: string): string {
    this.#stem = this.#stem.slice(0, -this.#step);
    this.#step *= 2;
    const wider = this.#endOf(this.#stem);
    return wider > end ? wider : this.#last;
  }

  #endOf(stem: string): string {
    const { end } = under(stem);
    return stem === '' || stem.endsWith('\xff') || end > this.#last ? this.#last : end;
  }
}
