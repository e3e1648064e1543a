import pLimit, { type LimitFunction } from 'p-limit';
import { abortable, ahead } from '../../../async/index.ts';
import { AnnalsError, checkWhole } from '../../../errors/index.ts';
import type { Entry, ListResult, ListSummary } from '../../../events/index.ts';
import type { Selection } from '../../../keys/index.ts';
import { compileQuery } from '../../../query/index.ts';
import { entryOf } from '../../core/codec/codec.ts';
import { formatCursor, parseCursor } from '../../core/cursor.ts';
import type { Etcd } from '../../core/etcd/client.ts';
import type { ListOptions, ScanOptions } from '../../core/options.ts';
import { Selector } from '../../core/selector.ts';
import type { RecordParts } from '../parts.ts';
import { stalenessOf } from './outages.ts';
import { unrecordedIn } from './unrecorded.ts';

type Needs = Pick<
  RecordParts,
  'etcd' | 'layout' | 'catalog' | 'codec' | 'clock' | 'logger' | 'meter' | 'journalStore' | 'reader' | 'snapshots'
>;

/** The most unreadable records that a summary names, which bounds a scan's memory. Any more are logged. */
const MOST_INVALID = 10_000;
/** A list is held whole until it ends. If many lists advanced together, all would be in memory at once. */
const LISTS_AT_ONCE = 16;

const listTurns = new WeakMap<Etcd, LimitFunction>();

/** A selection's entries at one revision, a few megabytes at a time. Each iteration reads afresh. */
export interface Scan<T = unknown> extends AsyncIterable<Entry<T>> {
  /** Set from the first entry on, or at the end if there is none. `invalid` grows as the scan goes. */
  readonly summary: ListSummary | undefined;
}

interface Listing {
  summary: ListSummary;
  /** Entries are decoded on demand, so a list that stops early does not report invalid records beyond its end. */
  pages: AsyncIterable<Iterable<Entry>>;
}

async function open(parts: Needs, selection: Selection, options: ListOptions): Promise<Listing> {
  const { codec, logger, meter, snapshots } = parts;
  const { after, limit } = options;
  const query = compileQuery(options);
  const from = after === undefined ? undefined : parseCursor(after);
  if (from && from.listed === undefined) {
    throw new AnnalsError('INVALID', 'after takes the `next` of a list. A `cursor` is for watch and history.');
  }
  const selector = await Selector.of(parts.catalog, selection, options);
  const staleness = ahead(stalenessOf(parts, selector, options));
  const at = options.at ?? options.rev ?? from?.rev;
  const lacking = ahead(unrecordedIn(parts, selector, { at, signal: options.signal }));
  const snapshot = await snapshots.open(selector, options, from && { rev: from.rev, batch: from.batch });
  const [stale, unrecorded] = [await staleness, await lacking];
  const summary: ListSummary = {
    rev: snapshot.position.rev,
    cursor: formatCursor(snapshot.position),
    invalid: [],
    stale,
    ...(unrecorded.length > 0 && { unrecorded }),
  };

  async function* pages(): AsyncGenerator<Iterable<Entry>> {
    for await (const page of snapshot.pages(from?.listed, limit && !query ? limit + 1 : undefined)) {
      meter.count('reads', page.length);
      yield (function* (): Generator<Entry> {
        for (const stored of page) {
          const { definition, aliases } = selector.match(stored.path)!;
          const decoded = codec.decode(stored, definition);
          if (decoded.meta.aliasOf !== undefined && !aliases) continue;
          if (!decoded.invalid) {
            if (!query || query(decoded.value)) yield entryOf(stored, decoded);
          } else if (summary.invalid.length < MOST_INVALID) summary.invalid.push(decoded.invalid);
          else logger.warn(decoded.invalid, 'A record cannot be read');
        }
      })();
    }
  }
  return { summary, pages: pages() };
}

export async function list(parts: Needs, selection: Selection, options: ListOptions): Promise<ListResult> {
  checkWhole('limit', options.limit, 1);
  const { etcd } = parts;
  const inTurn = listTurns.get(etcd) ?? pLimit(LISTS_AT_ONCE);
  listTurns.set(etcd, inTurn);
  const queued = performance.now();
  const listing = inTurn(() => {
    options.signal?.throwIfAborted();
    etcd.checkDeadline(queued);
    return collect(parts, selection, options);
  });
  return abortable(listing, options.signal);
}

async function collect(parts: Needs, selection: Selection, options: ListOptions): Promise<ListResult> {
  const { summary, pages } = await open(parts, selection, options);
  const items: Entry[] = [];
  for await (const page of pages) {
    for (const entry of page) {
      if (items.length === options.limit) {
        const listed = items.at(-1)!.key;
        const invalid = summary.invalid.filter(({ key }) => key < listed);
        return { items, ...summary, invalid, next: formatCursor({ ...parseCursor(summary.cursor), listed }) };
      }
      items.push(entry);
    }
  }
  return { items, ...summary };
}

export function scan(parts: Needs, selection: Selection, options: ScanOptions): Scan {
  const result = {
    summary: undefined as ListSummary | undefined,
    async *[Symbol.asyncIterator](): AsyncGenerator<Entry> {
      const { summary, pages } = await open(parts, selection, options);
      result.summary = summary;
      for await (const page of pages) for (const entry of page) yield entry;
    },
  };
  return result;
}
