import { useEffect, useMemo, useReducer } from 'preact/hooks';
import type { Client, Entry, InvalidRecord, Snapshot, ViewOptions } from '../../client/index.ts';
import { useVisible } from './browser.ts';
import { useQuery } from './query.ts';
import { pointOf, type Route } from './route.ts';

/** Some collections' records at the route's moment. */
export interface Records {
  /** Absent until something has loaded. */
  items?: readonly Entry[];
  invalid: readonly InvalidRecord[];
  /** `items` belongs to another moment, and the chosen moment is still loading. */
  behind: boolean;
  error?: Error;
  /** The live view, whatever moment is shown. Absent if there is nothing to read. */
  live?: Snapshot;
}

/** Reads `paths` live, or as of the route's moment. `options` must keep its identity between renders. */
export function useRecords(client: Client, paths: readonly string[], options: ViewOptions, route: Route): Records {
  const subject = [client, paths.join(' '), options];
  const view = useMemo(() => (paths.length > 0 ? client.view(paths, options) : undefined), subject);
  const visible = useVisible();
  const [, render] = useReducer<number, void>((count) => count + 1, 0);
  useEffect(() => (visible ? view?.subscribe(() => render()) : undefined), [view, visible]);

  const wanted = route.at && `${route.at} ${route.rev}`;
  const past = useQuery(
    async (signal) =>
      wanted && view ? { wanted, ...(await client.list(paths, { ...options, ...pointOf(route), signal })) } : undefined,
    { subject, refresh: [wanted] },
  );

  const live = view?.getSnapshot();
  if (!live) return { items: NONE, invalid: NONE, behind: false };
  const present = { items: live.loaded ? live.items : undefined, invalid: live.invalid };
  if (!wanted) return { ...present, behind: false, error: live.error, live };
  if (past.error) return { invalid: NONE, behind: false, error: past.error, live };
  const { items, invalid } = past.data ?? present;
  return { items, invalid, behind: past.data?.wanted !== wanted, live };
}

const NONE: readonly never[] = [];
