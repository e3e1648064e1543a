import type { VNode } from 'preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { Snapshot } from '../../client/index.ts';
import { companionOf, recordIdOf } from '../../kinds/index.ts';
import { viewOptionsFor } from '../model/columns.ts';
import { currentPath, currentScope } from '../model/moves.ts';
import { shownRoot, pathWithin, scopeSegments, changesCovered, tableNamed, TREE_KINDS } from '../model/scope.ts';
import { type TimeWindow, windowOf } from '../model/window.ts';
import { useShortcut, useTick } from '../state/browser.ts';
import { useCustomResources } from '../state/custom-resources.ts';
import { focusContent } from '../state/focus.ts';
import { useReachedRoute } from '../state/moment.ts';
import { type PageState, PageContext } from '../state/page.ts';
import { useQuery } from '../state/query.ts';
import { useRecords } from '../state/records.ts';
import type { Route } from '../state/route.ts';
import { Content } from './content.tsx';
import { ClusterSwitcher, PageHeader, Indicator } from './header.tsx';
import { RecordPanel } from './record-panel.tsx';
import { Sidebar } from './sidebar.tsx';
import { TimeChart } from './time-chart.tsx';
import { WhyView } from './why/view.tsx';

const CLOCK_INTERVAL_MS = 2000;
const KINDS_INTERVAL_MS = 15_000;
const TREE_OPTIONS = viewOptionsFor(TREE_KINDS);

interface Props extends Omit<PageState, 'now' | 'kinds' | 'timeWindow'> {
  /** Why the latest request for the status failed. `status` is then the last one that was read. */
  statusError: Error | undefined;
  /** How far the gateway's clock is ahead of the browser's. */
  clockOffset: number;
  /** Whether secret values are shown, with a function to change that. Absent if the caller may not read them. */
  secrets?: { shown: boolean; show: (shown: boolean) => void };
  onSignOut?: () => void;
  /** A notice to show under the header. */
  banner?: VNode;
}

type Freshness = Pick<Snapshot, 'state' | 'since' | 'reason' | 'error'>;

/** The page is stale if any of its streams is, or if the gateway no longer answers requests. */
function freshnessOf(streams: readonly Snapshot[], { status, statusError }: Props): Freshness {
  const broken = streams.find(({ state }) => state === 'stale' || state === 'failed');
  return broken ?? (statusError && { state: 'stale', since: status.time, error: statusError }) ?? streams[0] ?? status;
}

/** One cluster's page: it holds the records, and lays out the parts that show them. */
export function Workspace(props: Props): VNode {
  const { client, status, navigate, clockOffset, secrets, onSignOut } = props;
  const { collections } = status;
  const [asked, timeNotice] = useReachedRoute(props.route, navigate, Date.now() + clockOffset);
  const treePaths = TREE_KINDS.filter((root) => collections.some((each) => each.root === root));
  const tree = useRecords(client, treePaths, TREE_OPTIONS, asked);
  // The parts of the page see the paths that the address's objects have at the moment shown.
  const route = useMemo((): Route => {
    const { record, scope } = asked;
    const entries = tree.items ?? [];
    return { ...asked, record: record && currentPath(record, entries), scope: scope && currentScope(scope, entries) };
  }, [asked, tree.items]);

  const kind = shownRoot(route, collections);
  const scope = scopeSegments(route);
  const { data: kinds } = useQuery((signal) => client.kinds({ signal }), {
    subject: [status.cluster],
    refresh: [useTick(KINDS_INTERVAL_MS)],
  });
  const collection = tableNamed(kind, collections, kinds);
  const inTree = TREE_KINDS.includes(kind);

  const customResources = useCustomResources(client, kinds, route);
  const others = inTree
    ? []
    : [collection, tableNamed(companionOf(kind) ?? '', collections)].filter((each) => each !== undefined);
  const otherPaths = others.map((each) => pathWithin(each, scope));
  const otherOptions = useMemo(
    () => viewOptionsFor([kind], collection?.printer),
    [kind, JSON.stringify(collection?.printer)],
  );
  const other = useRecords(client, otherPaths, otherOptions, route);
  const records = inTree ? tree : other;

  const tick = useTick(CLOCK_INTERVAL_MS);
  const now = useMemo(() => Date.now() + clockOffset, [tick, tree.live, other.live, route.at === undefined]);
  const oldest = status.oldest?.time ? Date.parse(status.oldest.time) : 0;
  const lastWindow = useRef<TimeWindow | undefined>(undefined);
  const page = useMemo((): PageState => {
    lastWindow.current = windowOf(route, oldest, now, lastWindow.current);
    return { client, status, kinds, route, navigate, now, timeWindow: lastWindow.current };
  }, [client, status, kinds, route, now]);
  const [browsing, setBrowsing] = useState(false);
  useShortcut('t', focusContent);
  useShortcut('b', () => document.querySelector<HTMLElement>('[role=tree]')?.focus());
  useEffect(() => {
    document.title = [route.why ? `Why ${route.why}` : (route.record ?? route.scope), status.cluster, 'Annals']
      .filter(Boolean)
      .join(' · ');
  }, [route.why, route.record, route.scope]);
  useEffect(() => setBrowsing(false), [route.why]);

  const streams = [tree.live, other.live, customResources.live].filter((live) => live !== undefined);
  const freshness = freshnessOf(streams, props);
  const subject = changesCovered(kind, collection, scope, collections);
  return (
    <PageContext.Provider value={page}>
      <div class="page">
        <button class="skip" onClick={focusContent}>
          Skip to the table
        </button>
        <PageHeader cluster={route.cluster}>
          <ClusterSwitcher />
          <button class="narrow-only" aria-expanded={browsing} onClick={() => setBrowsing(!browsing)}>
            Browse
          </button>
          <span class="spacer" />
          <Indicator state={freshness.state} since={freshness.since} />
          {secrets && (
            <button class="quiet" onClick={() => secrets.show(!secrets.shown)}>
              {secrets.shown ? 'Hide secrets' : 'Show secrets'}
            </button>
          )}
          {onSignOut && <span class="caller wide-only">{status.caller.name}</span>}
          {onSignOut && (
            <button class="quiet" title={`Signed in as ${status.caller.name}`} onClick={onSignOut}>
              Sign out
            </button>
          )}
        </PageHeader>
        {props.banner}
        {(freshness.error ?? freshness.reason) && (
          <p class="banner" role="alert">
            {freshness.error?.message ?? freshness.reason} What you see may be out of date.
          </p>
        )}
        {timeNotice && (
          <p class="banner" role="alert">
            {timeNotice}
          </p>
        )}
        {!route.why && <TimeChart subject={subject} oldest={oldest} />}
        <div class={`columns${browsing ? ' browsing' : ''}`}>
          <Sidebar
            records={tree}
            customResources={customResources.items}
            kind={kind}
            onChosen={() => setBrowsing(false)}
          />
          {route.why ? (
            <WhyView key={route.why} path={route.why} />
          ) : (
            <Content kind={kind} collection={collection} records={records} subject={subject} />
          )}
          {route.record && <RecordPanel key={recordIdOf(route.record)} path={route.record} tree={tree} />}
        </div>
      </div>
    </PageContext.Provider>
  );
}
