import { useEffect, useMemo, useReducer } from 'preact/hooks';
import { after } from '../../async/index.ts';
import type { Client, Entry, InvalidRecord, PollOptions, Snapshot, ViewOptions } from '../../client/index.ts';
import { useVisible } from './browser.ts';
import { useQuery } from './query.ts';
import { momentOf, pointOf, type Route } from './route.ts';
import { pollInterval } from './windows.ts';

/** A stream that was refused is opened again after this many milliseconds. */
const REOPEN_MS = 3000;
const NONE: readonly never[] = [];

/** Some collections' records at the route's moment. */
export interface Records {
  /** Absent until something has loaded. */
  items?: readonly Entry[];
  invalid: readonly InvalidRecord[];
  /** While the chosen moment loads, the other past time that `items` still belongs to. */
  behind?: string;
  error?: Error;
  /** The live view, whatever moment is shown. Absent if there is nothing to read. */
  live?: Snapshot;
}

/** Reads `paths` live, or as of the route's moment. `options` must keep its identity between renders. */
export function useRecords(
  client: Client,
  paths: readonly string[],
  options: ViewOptions & PollOptions,
  route: Route,
): Records {
  const { poll = pollInterval, ...reading } = options;
  const subject = [client, paths.join(' '), options];
  const view = useMemo(() => (paths.length > 0 ? client.view(paths, { ...reading, poll }) : undefined), subject);
  const live = view?.getSnapshot();
  const visible = useVisible();
  const [, render] = useReducer<number, void>((count) => count + 1, 0);
  const [attempt, reopen] = useReducer<number, void>((count) => count + 1, 0);
  useEffect(() => (visible ? view?.subscribe(() => render()) : undefined), [view, visible, attempt]);
  useEffect(() => live?.error && after(REOPEN_MS, () => reopen()), [live?.error]);

  const { at } = route;
  const past = useQuery(
    async (signal) =>
      at && view ? { at, ...(await client.list(paths, { ...reading, ...pointOf(route), signal })) } : undefined,
    { subject, moment: momentOf(route) },
  );

  if (!live) return { items: NONE, invalid: NONE };
  if (!at) return { items: live.loaded ? live.items : undefined, invalid: live.invalid, error: live.error, live };
  if (past.failure || !past.data) return { invalid: NONE, error: past.failure, live };
  return { items: past.data.items, invalid: past.data.invalid, behind: past.behind ? past.data.at : undefined, live };
}
