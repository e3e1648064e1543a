import { setImmediate } from 'node:timers/promises';
import { ahead } from '../promises.ts';
import { type Found, type Get, getRange, type Kv, type Range } from './types.ts';

const FIRST_PAGE = 500;
const PAGE_BYTES = 2 * 2 ** 20;
const LONGEST_PAGE = 10_000;

/** `limit` is how many keys the caller expects to want. It only shortens the first page. */
export type PageOptions = Pick<Get, 'rev' | 'keysOnly' | 'limit'>;

/** Reads a range at one revision, a page ahead of the consumer. */
export async function* pages(
  read: (get: Get) => Promise<Found & { rev: number }>,
  range: Range,
  { rev: at, keysOnly, limit: expected = FIRST_PAGE }: PageOptions,
): AsyncGenerator<Kv[]> {
  let [asked, limit] = [range, Math.min(expected, FIRST_PAGE)];
  let page = await read(getRange(asked, { rev: at, keysOnly, limit }));
  const rev = at ?? page.rev;
  while (page.more || asked.end < range.end) {
    const { kvs } = page;
    if (page.more) {
      const bytes = kvs.reduce((sum, kv) => sum + kv.key.length + kv.value.length, 0);
      limit = Math.min(Math.ceil((PAGE_BYTES * kvs.length) / bytes), limit * 4, LONGEST_PAGE);
      const end = page.count > 8 * limit ? nearEnd(kvs, asked.end) : asked.end;
      asked = { start: `${kvs.at(-1)!.key}\0`, end };
    } else asked = { start: asked.end, end: range.end };
    const next = ahead(read(getRange(asked, { rev, keysOnly, limit })));
    // The request leaves only in a turn of the event loop, and the consumer may allow none until it wants the answer.
    await setImmediate();
    if (kvs.length > 0) yield kvs;
    page = await next;
  }
  yield page.kvs;
}

/**
 * The end of the keys that begin as all of this page's do, if that is before `end`. For each page etcd counts every key
 * in the range asked for, so always asking for all the rest would take quadratic time.
 */
function nearEnd(kvs: readonly Kv[], end: string): string {
  const [first, last] = [kvs[0]!.key, kvs.at(-1)!.key];
  let shared = 0;
  while (shared < first.length && first[shared] === last[shared]) shared++;
  const next = last.charCodeAt(shared - 1) + 1;
  const near = last.slice(0, shared - 1) + String.fromCharCode(next);
  return next <= 0xff && near < end ? near : end;
}
