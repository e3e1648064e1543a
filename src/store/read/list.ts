import pLimit, { type LimitFunction } from 'p-limit';
import { abortable } from '../../async/abort.ts';
import { ahead } from '../../async/promises.ts';
import { AnnalsError } from '../../errors/index.ts';
import type { Selection } from '../../keys/index.ts';
import { entryOf } from '../codec/codec.ts';
import type { Context } from '../context.ts';
import { formatCursor, parseCursor } from '../cursor.ts';
import type { Engine } from '../engine.ts';
import { checkWhole } from '../errors.ts';
import type { Entry, ListResult, ListSummary } from '../events.ts';
import type { ListOptions, ScanOptions } from '../options.ts';
import { Selector } from '../query/selector.ts';
import { compileQuery } from '../query/where.ts';
import { stalenessOf } from './outages.ts';

type Parts = Pick<Engine, 'context' | 'snapshots' | 'journal'>;

/** Keeps a scan's memory bounded. Any more are logged. */
const MOST_INVALID = 10_000;
/** A list is held whole until it ends. If a crowd of them advanced together, all would be in memory at once. */
const LISTS_AT_ONCE = 16;

const listTurns = new WeakMap<Context, LimitFunction>();

/** A selection's entries at one revision, a few megabytes at a time. Each iteration reads afresh. */
export interface Scan<T = unknown> extends AsyncIterable<Entry<T>> {
  /** Set from the first entry on, or at the end if there is none. `invalid` grows as the scan goes. */
  readonly summary: ListSummary | undefined;
}

interface Listing {
  summary: ListSummary;
  /** Lazily decoded, so that stopping early costs nothing and names no invalid record beyond. */
  pages: AsyncIterable<Iterable<Entry>>;
}

async function open(parts: Parts, selection: Selection, options: ListOptions): Promise<Listing> {
  const { context, snapshots } = parts;
  const { codec, logger, meter } = context;
  const { after, limit } = options;
  const query = compileQuery(options);
  const from = after === undefined ? undefined : parseCursor(after);
  if (from && from.listed === undefined) {
    throw new AnnalsError('INVALID', 'after takes the `next` of a list. A `cursor` is for watch and history.');
  }
  const selector = await Selector.of(context, selection, options);
  const staleness = ahead(stalenessOf(parts, selector, options));
  const snapshot = await snapshots.open(selector, options, from && { rev: from.rev, batch: from.batch });
  const stale = await staleness;
  const summary: ListSummary = {
    rev: snapshot.position.rev,
    cursor: formatCursor(snapshot.position),
    invalid: [],
    stale,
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

export async function list(parts: Parts, selection: Selection, options: ListOptions): Promise<ListResult> {
  checkWhole('limit', options.limit, 1);
  const { context } = parts;
  const inTurn = listTurns.get(context) ?? pLimit(LISTS_AT_ONCE);
  listTurns.set(context, inTurn);
  const queued = performance.now();
  const listing = inTurn(() => {
    options.signal?.throwIfAborted();
    context.etcd.checkDeadline(queued);
    return collect(parts, selection, options);
  });
  return abortable(listing, options.signal);
}

async function collect(parts: Parts, selection: Selection, options: ListOptions): Promise<ListResult> {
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

export function scan(parts: Parts, selection: Selection, options: ScanOptions): Scan {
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
