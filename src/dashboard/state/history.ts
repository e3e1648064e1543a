import { useState } from 'preact/hooks';
import { hasCode, type HistoryOptions, type Selection, type StreamEvent } from '../../client/index.ts';
import { usePage } from './page.ts';
import { useQuery } from './query.ts';

const PAGE = 200;
/** Changes that are less than this many milliseconds apart belong to one burst. */
const QUIET_MS = 30_000;
/** A change's user may be learned this many milliseconds after the change. */
const NAMING_MS = 90_000;
/** Changes that still lack their user are read again this often. */
const RENAMING_MS = 5000;

/** The newest events of a selection. */
export interface RecentEvents {
  events?: readonly StreamEvent[];
  /** Why there are no events to show. An outage is no such reason while the last events are known. */
  error?: Error;
  /** `events` ends at another moment, and the chosen one is still loading. */
  behind: boolean;
  /** Set if the events end early, because the older ones are in an archive that cannot be reached. */
  cutShortBy?: Error;
  /** Present while there may be older events. */
  readOlder?: () => void;
}

interface Loaded {
  events: StreamEvent[];
  /** The bounds of the read. While they stay the same, only newer events are fetched. */
  request: string;
  /** A revision up to which no event is missing. */
  through: number | undefined;
  cutShortBy?: Error;
  hasOlder: boolean;
  /** When the changes that lacked their user were last read. */
  namedAt: number;
}

interface Options extends Omit<HistoryOptions, 'until'> {
  /** Rather than end within a burst of changes, such as a rollout, read up to this many events. */
  burst?: number;
  /** The registry receives user names, so a recent change that has none may yet get one. */
  awaitsUsers?: boolean;
}

/** What was read, without the changes from the first one on that may have got its user since. */
function withoutUnnamed(loaded: Loaded, now: number): Loaded {
  if (now - loaded.namedAt < RENAMING_MS) return loaded;
  const first = loaded.events.findLast(
    (event) =>
      'cause' in event &&
      event.cause === 'mirror' &&
      !event.user &&
      Date.parse(event.time) > loaded.namedAt - NAMING_MS,
  );
  if (!first) return loaded;
  return {
    ...loaded,
    events: loaded.events.filter(({ rev }) => rev < first.rev),
    through: first.rev - 1,
    namedAt: now,
  };
}

/** Whether a list of events, newest first, is long enough to end before `index`. */
function mayEndAt(events: readonly StreamEvent[], index: number, limit: number): boolean {
  const [last, next] = [events[index - 1], events[index]].map((event) =>
    event && event.type !== 'gap' ? Date.parse(event.time) : NaN,
  );
  return index >= limit && last! - next! > QUIET_MS;
}

/** Reads history up to `until`, newest first, and adds to it whenever `refresh` changes. */
export function useHistory(
  selection: Selection,
  until: Date | number | undefined,
  refresh: unknown,
  { burst = 0, awaitsUsers = false, ...query }: Options = {},
): RecentEvents {
  const { client, status, now } = usePage();
  const [limit, setLimit] = useState(PAGE);
  const most = limit + burst;
  const request = JSON.stringify([until, limit]);

  async function load(signal: AbortSignal, previous: Loaded | undefined): Promise<Loaded> {
    const last = previous?.request === request && !previous.cutShortBy ? previous : undefined;
    const kept = last && awaitsUsers ? withoutUnnamed(last, now) : last;
    const namedAt = kept?.namedAt ?? now;
    // A gap that is still open comes again with every read, so the known copy is dropped.
    const known = kept?.events.filter((event) => !isOpenGap(event)) ?? [];
    // The newest known event may be a year old. Reading on from there would search the archive at every refresh.
    const readTo = kept?.through === undefined ? known[0]?.rev : Math.max(kept.through, known[0]?.rev ?? 0);
    const since = readTo ?? query.since;
    const through = status.rev;
    const options: HistoryOptions = { ...query, reverse: true, since, until, limit: most, signal };
    const newer: StreamEvent[] = [];
    try {
      for await (const event of client.history(selection, options)) {
        if (mayEndAt(newer, newer.push(event) - 1, limit)) break;
      }
    } catch (error) {
      // The last read is so long ago that etcd no longer has its end.
      if (readTo !== undefined && hasCode(error, 'HISTORY_GONE', 'ARCHIVE_UNAVAILABLE')) return load(signal, undefined);
      if (newer.length === 0 || !hasCode(error, 'ARCHIVE_UNAVAILABLE')) throw error;
      return { events: newer, request, through, cutShortBy: error, hasOlder: false, namedAt };
    }
    if (kept && newer.length === 0 && known.length === kept.events.length) return { ...kept, through };
    const all = [...newer, ...known];
    const end = all.findIndex((_, index) => index === most || mayEndAt(all, index, limit));
    const events = end === -1 ? all : all.slice(0, end);
    return { events, request, through, namedAt, hasOlder: end !== -1 || all.length >= most || kept?.hasOlder === true };
  }

  const { data, failure, behind } = useQuery(load, {
    subject: [client, JSON.stringify([selection, query])],
    refresh: [request, until === undefined && refresh],
    moment: JSON.stringify(until),
    pauseMs: 250,
  });
  const readOlder = data?.hasOlder ? () => setLimit(data.events.length + PAGE) : undefined;
  return { events: data?.events, error: failure, behind, cutShortBy: data?.cutShortBy, readOlder };
}

function isOpenGap(event: StreamEvent): boolean {
  return event.type === 'gap' && event.to === undefined;
}
