import { useState } from 'preact/hooks';
import {
  hasCode,
  type HistoryOptions,
  type QueryOptions,
  type Selection,
  type StreamEvent,
} from '../../client/index.ts';
import { usePage } from './page.ts';
import { useQuery } from './query.ts';

const PAGE = 200;

/** The newest events of a selection. */
export interface RecentEvents {
  events?: readonly StreamEvent[];
  error?: Error;
  /** Set if the events end early, because the older ones are in an archive that cannot be reached. */
  cutShortBy?: Error;
  /** Present while there may be older events. */
  showOlder?: () => void;
}

interface Loaded {
  events: StreamEvent[];
  /** The bounds of the read. While they stay the same, only newer events are fetched. */
  request: string;
  /** A revision up to which no event is missing. */
  through: number | undefined;
  cutShortBy?: Error;
}

/** Reads history up to `until`, newest first, and adds to it whenever `refresh` changes. */
export function useHistory(
  selection: Selection,
  until: Date | number | undefined,
  refresh: unknown,
  query: QueryOptions = {},
): RecentEvents {
  const { client, status } = usePage();
  const [limit, setLimit] = useState(PAGE);
  const request = JSON.stringify([until, limit]);

  async function load(signal: AbortSignal, previous: Loaded | undefined): Promise<Loaded> {
    // A gap that is still open comes again with every read, so the known copy is dropped.
    const kept = previous?.request === request && !previous.cutShortBy ? previous : undefined;
    const known = kept?.events.filter((event) => !isOpenGap(event)) ?? [];
    // The newest known event may be a year old. Reading on from there would search the archive at every refresh.
    const since = kept?.through === undefined ? known[0]?.rev : Math.max(kept.through, known[0]?.rev ?? 0);
    const through = status.rev;
    const options: HistoryOptions = { ...query, reverse: true, since, until, limit, signal };
    const newer: StreamEvent[] = [];
    try {
      for await (const event of client.history(selection, options)) newer.push(event);
    } catch (error) {
      // The last read is so long ago that etcd no longer has its end.
      if (since !== undefined && hasCode(error, 'HISTORY_GONE', 'ARCHIVE_UNAVAILABLE')) return load(signal, undefined);
      if (newer.length === 0 || !hasCode(error, 'ARCHIVE_UNAVAILABLE')) throw error;
      return { events: newer, request, through, cutShortBy: error };
    }
    return { events: [...newer, ...known].slice(0, limit), request, through };
  }

  const { data, error } = useQuery(load, {
    subject: [client, JSON.stringify([selection, query])],
    refresh: [request, until === undefined && refresh],
    pauseMs: 250,
  });
  const showOlder = data && data.events.length >= limit ? () => setLimit(limit + PAGE) : undefined;
  return { events: data?.events, error, cutShortBy: data?.cutShortBy, showOlder };
}

function isOpenGap(event: StreamEvent): boolean {
  return event.type === 'gap' && event.to === undefined;
}
