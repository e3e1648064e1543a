import * as z from 'zod';
import { hasCode } from '../../errors/index.ts';
import { isBesideHistory } from '../../events/index.ts';
import type { Entry, ListSummary, StreamEvent } from '../../store/index.ts';
import { formatCursor, parseCursor, withMark } from '../../store/internal.ts';
import { printJson } from '../../text/index.ts';
import { checkCursor, markedFor } from '../access/cursors.ts';
import { stalenessFor } from '../access/freshness.ts';
import { answer, checkReached, operation } from './operation.ts';
import {
  aliases,
  asOf,
  cursor,
  exclusive,
  filtering,
  flag,
  masked,
  point,
  selecting,
  trimming,
  whole,
  withField,
} from './parameters.ts';
import { jsonWithList } from './responses.ts';
import { eventSearch } from './search.ts';

const DEFAULT_LIMIT = 1000;
const HIGHEST_LIMIT = 10_000;
const LONGEST_SEARCH = 500;
/** A page also ends once its JSON has this many characters. */
const PAGE_LENGTH = 8 * 2 ** 20;

const paging = {
  limit: whole(1, HIGHEST_LIMIT).default(DEFAULT_LIMIT).describe('The most items in a page.'),
  after: cursor.optional().describe('The `next` of the page before.'),
};

interface Page<T> {
  /** The items, each as JSON. */
  items: string[];
  /** The last item, if more may follow it. */
  last?: T;
}

/**
 * Reads one page of the items that `present` lets through. The store's own limit would count hidden records, and its
 * cursor, which holds a path, could then reveal a hidden record.
 */
async function readPage<T extends Entry | StreamEvent>(
  source: AsyncIterable<T>,
  limit: number,
  present: (item: T) => T | undefined,
): Promise<Page<T>> {
  const items: string[] = [];
  let count = 0;
  let length = 0;
  let last: T | undefined;
  try {
    for await (const item of source) {
      const shown = present(item);
      if (shown === undefined) continue;
      if (!isBesideHistory(shown)) {
        if (count++ === limit || length >= PAGE_LENGTH) return { items, last };
        last = shown;
      }
      const text = printJson(shown);
      items.push(text);
      length += text.length;
    }
  } catch (error) {
    // Newest first, what etcd holds is served while the archive is away. The request for the next page then fails.
    if (last && hasCode(error, 'ARCHIVE_UNAVAILABLE')) return { items, last };
    throw error;
  }
  return { items };
}

/** `GET /v1/list/PATH` */
export const listRecords = operation({
  id: 'list',
  method: 'GET',
  route: 'list',
  takes: 'selection',
  summary: 'List records in path order. All pages are of one revision.',
  query: z
    .strictObject({ ...selecting, ...asOf, ...filtering, ...trimming, masked, aliases, ...paging })
    .check(exclusive('rev', 'at')),
  returns: 'ListResult',
  async handle(call) {
    const { query, grant, cluster } = call;
    const { limit, rev, at, after } = query;
    checkCursor(grant, after);
    if (after === undefined) await checkReached(call, 'rev', rev);
    // The store refuses a cursor that is not the `next` of a list, before it looks at the path.
    const field = after !== undefined && parseCursor(after).listed === undefined ? 'after' : 'path';
    return answer('list', call, async ({ selection, presenter, lacking }, signal) => {
      // A cursor fixes the revision, so the first page's query can be repeated with it.
      const options = { ...(after === undefined ? { rev, at } : { after }), aliases: query.aliases, signal };
      const scan = cluster.registry.scan(selection, options);
      const { items, last } = await withField(field, () => readPage(scan, limit, (entry) => presenter.record(entry)));
      const summary = scan.summary as ListSummary;
      return jsonWithList('items', items, {
        rev: summary.rev,
        cursor: withMark(summary.cursor, grant.mark),
        invalid: presenter.invalid(summary.invalid).filter(({ key }) => !last || key < last.key),
        stale: stalenessFor(grant, summary.stale),
        unrecorded: lacking(summary.unrecorded, summary.rev),
        next: last && withMark(formatCursor({ ...parseCursor(summary.cursor), listed: last.key }), grant.mark),
      });
    });
  },
});

/** `GET /v1/history/PATH` */
export const getHistory = operation({
  id: 'history',
  method: 'GET',
  route: 'history',
  takes: 'selection',
  summary: 'List past changes, oldest first.',
  query: z.strictObject({
    ...selecting,
    since: point.optional().describe('Only changes after this revision, or from this time or duration ago.'),
    until: point.optional().describe('Only changes up to this revision or time.'),
    by: z
      .string()
      .min(1)
      .optional()
      .describe('Only changes by this user, impersonator, actor or Kubernetes field manager.'),
    search: z
      .string()
      .max(LONGEST_SEARCH)
      .optional()
      .describe('Only changes with all these words in their path, author, reason, release or changed fields.'),
    reverse: flag('Newest first.'),
    follow: flag('For one key: also give its changes under the paths that it moved from and to. Default true.'),
    ...filtering,
    ...trimming,
    masked,
    ...paging,
  }),
  returns: 'History',
  async handle(call) {
    const { query, grant, cluster } = call;
    const { limit, since, until, by, reverse, follow, after } = query;
    checkCursor(grant, after);
    // The store refuses the `next` of a list, before it looks at the path.
    const field = after !== undefined && parseCursor(after).listed !== undefined ? 'after' : 'path';
    return answer('history', call, async ({ selection, presenter, lacking }, signal) => {
      const events = cluster.registry.history(selection, { since, until, by, reverse, follow, after, signal });
      const isFound = query.search ? eventSearch(query.search) : (): boolean => true;
      const present = (event: StreamEvent): StreamEvent | undefined => {
        const shown = presenter.event(event);
        return shown && isFound(shown) ? markedFor(grant, shown) : undefined;
      };
      const { items, last } = await withField(field, () => readPage(events, limit, present));
      const start = after === undefined ? (since ?? 0) : undefined;
      const unrecorded =
        start === undefined ? [] : await cluster.registry.unrecorded(selection, { since: start, until, signal });
      return jsonWithList('items', items, { next: last?.cursor, unrecorded: lacking(unrecorded, start) });
    });
  },
});
