import { useState } from 'preact/hooks';
import { GatewayError, type HistoryOptions, type Selection, type StreamEvent } from '../../client/index.ts';
import { usePage } from './page.ts';
import { useQuery } from './query.ts';

const PAGE = 200;

/** The newest events of a selection. */
export interface History {
  events?: readonly StreamEvent[];
  error?: Error;
  /** Present while there may be older events. */
  showOlder?: () => void;
}

interface Loaded {
  events: StreamEvent[];
  /** What was asked for. While that stays the same, only newer events are fetched. */
  request: string;
}

/** Reads history up to `until`, newest first, and adds to it whenever `refresh` changes. */
export function useHistory(selection: Selection, until: Date | number | undefined, refresh: unknown): History {
  const { client } = usePage();
  const [limit, setLimit] = useState(PAGE);
  const request = JSON.stringify([until, limit]);

  async function load(signal: AbortSignal, previous: Loaded | undefined): Promise<Loaded> {
    // A gap that is still open is told again by every read.
    const known = previous?.request === request ? previous.events.filter((event) => !isOpenGap(event)) : [];
    const options: HistoryOptions = { reverse: true, since: known[0]?.rev, until, limit, signal };
    const newer: StreamEvent[] = [];
    try {
      for await (const event of client.history(selection, options)) newer.push(event);
    } catch (error) {
      // Retention has passed the newest event that is known, as it may for a quiet record.
      if (known.length > 0 && error instanceof GatewayError && error.code === 'HISTORY_GONE')
        return load(signal, undefined);
      throw error;
    }
    return { events: [...newer, ...known].slice(0, limit), request };
  }

  const { data, error } = useQuery(load, {
    subject: [client, JSON.stringify(selection)],
    refresh: [request, until === undefined && refresh],
    pauseMs: 250,
  });
  const showOlder = data && data.events.length >= limit ? () => setLimit(limit + PAGE) : undefined;
  return { events: data?.events, error, showOlder };
}

function isOpenGap(event: StreamEvent): boolean {
  return event.type === 'gap' && event.to === undefined;
}
