import { useMemo, useState } from 'preact/hooks';
import { useListener } from './browser.ts';

const NAMES = [
  'cluster',
  'kind',
  'scope',
  'tab',
  'q',
  'labels',
  'sql',
  'find',
  'sort',
  'record',
  'panel',
  'why',
  'since',
  'until',
  'mark',
  'range',
  'from',
  'at',
  'rev',
] as const;
/** Browsers refuse more than a few history changes a second, and a drag makes sixty. */
const REPLACE_DELAY_MS = 150;

/**
 * The state that a link to the page keeps. `scope` is `NAMESPACE/SERVICE/DEPLOYMENT` or a start of it. `at` and
 * `from` are times, and `rev` pins `at` to one exact revision. `sort` is a column's title, after a `-` if descending.
 * The Query tab shows the result of the search `find`, or else of the query `sql`.
 * `why` is the path of the object that is explained. `since` and `until` bound its timeline, and `mark` is open in it.
 */
export type Route = Partial<Record<(typeof NAMES)[number], string>>;

/** Changes part of the route. With `replace`, the Back button skips this step. */
export type Navigate = (changes: Route, options?: { replace?: boolean }) => void;

/** The route changes that return to the present. */
export const LIVE: Route = { at: undefined, rev: undefined, from: undefined };

/** The route changes that explain an object, or without a path leave the explanation. */
export function explaining(path: string | undefined): Route {
  return { why: path, since: undefined, until: undefined, mark: undefined, ...(path && { record: undefined }) };
}

/** The route changes that show one moment. */
export function moment(time: number | string, rev?: number): Route {
  return { at: new Date(time).toISOString(), rev: rev?.toString() };
}

/** The route's moment as read options. Empty in the present. */
export function pointOf({ at, rev }: Route): { at?: Date; rev?: number } {
  if (at === undefined) return {};
  return rev === undefined ? { at: new Date(at) } : { rev: Number(rev) };
}

/** A text that differs for each moment. Undefined in the present. */
export function momentOf({ at, rev }: Route): string | undefined {
  return at && `${at} ${rev}`;
}

function parse(hash: string): Route {
  const parameters = new URLSearchParams(hash.slice(1));
  const route: Route = Object.fromEntries(NAMES.map((name) => [name, parameters.get(name) || undefined]));
  for (const name of ['at', 'from', 'since', 'until'] as const)
    if (Number.isNaN(Date.parse(route[name] ?? ''))) route[name] = undefined;
  return route;
}

/** The fragment of an address that leads to a route. */
export function format(route: Route): string {
  const pairs = NAMES.flatMap((name) => (route[name] ? [[name, route[name]]] : []));
  return `#${new URLSearchParams(pairs).toString().replaceAll('%2F', '/').replaceAll('%3A', ':').replaceAll('%40', '@')}`;
}

/** The route, kept in the address's fragment. */
export function useRoute(): [Route, Navigate] {
  const [route, setRoute] = useState(() => parse(location.hash));
  const router = useMemo(() => {
    let current = route;
    let timer: ReturnType<typeof setTimeout> | undefined;
    const flush = (): void => history.replaceState(null, '', format(current));
    const navigate: Navigate = (changes, { replace = false } = {}) => {
      clearTimeout(timer);
      if (!replace) flush();
      setRoute((current = { ...current, ...changes }));
      if (replace) timer = setTimeout(flush, REPLACE_DELAY_MS);
      else if (format(current) !== (location.hash || '#')) history.pushState(null, '', format(current));
    };
    const follow = (): void => {
      clearTimeout(timer);
      setRoute((current = parse(location.hash)));
    };
    return { navigate, follow };
  }, []);
  useListener(window, 'popstate', router.follow);
  return [route, router.navigate];
}
