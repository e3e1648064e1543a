import type { VNode } from 'preact';
import { useEffect, useMemo, useState } from 'preact/hooks';
import type { Snapshot } from '../../client/index.ts';
import { companionOf } from '../../kinds/index.ts';
import { viewOptionsFor } from '../model/columns.ts';
import { shownRoot, pathWithin, scopeSegments, changesCovered, tableNamed, TREE_KINDS } from '../model/scope.ts';
import { useTick } from '../state/browser.ts';
import { type PageState, PageContext } from '../state/page.ts';
import { useQuery } from '../state/query.ts';
import { useRecords } from '../state/records.ts';
import { Content } from './content.tsx';
import { ClusterSwitcher, PageHeader, Indicator } from './header.tsx';
import { RecordPanel } from './record-panel.tsx';
import { Sidebar } from './sidebar.tsx';
import { Timeline } from './timeline.tsx';

const CLOCK_INTERVAL_MS = 2000;
const KINDS_INTERVAL_MS = 15_000;
const TREE_OPTIONS = viewOptionsFor(TREE_KINDS);

interface Props extends Omit<PageState, 'now' | 'kinds'> {
  /** How far the gateway's clock is ahead of the browser's. */
  clockOffset: number;
  /** Whether secret values are shown, with a function to change that. Absent if the caller may not read them. */
  secrets?: { shown: boolean; show: (shown: boolean) => void };
  onSignOut?: () => void;
}

/** One cluster's page: it holds the records, and lays out the parts that show them. */
export function Workspace({ client, status, route, navigate, clockOffset, secrets, onSignOut }: Props): VNode {
  const { collections } = status;
  const kind = shownRoot(route, collections);
  const scope = scopeSegments(route);
  const { data: kinds } = useQuery((signal) => client.kinds({ signal }), {
    subject: [status.cluster],
    refresh: [useTick(KINDS_INTERVAL_MS)],
  });
  const collection = tableNamed(kind, collections, kinds);
  const inTree = TREE_KINDS.includes(kind);

  const treePaths = TREE_KINDS.filter((root) => collections.some((each) => each.root === root));
  const tree = useRecords(client, treePaths, TREE_OPTIONS, route);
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
  const page = useMemo(() => ({ client, status, kinds, route, navigate, now }), [client, status, kinds, route, now]);
  const [browsing, setBrowsing] = useState(false);
  useEffect(() => {
    document.title = [route.record ?? route.scope, status.cluster, 'Annals'].filter(Boolean).join(' · ');
  }, [route.record, route.scope]);

  const streams = [tree.live, other.live].filter((live) => live !== undefined);
  const freshness: Omit<Snapshot, 'items' | 'invalid' | 'loaded'> =
    streams.find(({ state }) => state === 'stale' || state === 'failed') ?? streams[0] ?? status;
  const subject = changesCovered(kind, collection, scope, collections);
  return (
    <PageContext.Provider value={page}>
      <div class="page">
        <PageHeader>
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
          {onSignOut && (
            <button class="quiet" title={`Signed in as ${status.caller.name}`} onClick={onSignOut}>
              Sign out
            </button>
          )}
        </PageHeader>
        {(freshness.error ?? freshness.reason) && (
          <p class="banner" role="alert">
            {freshness.error?.message ?? freshness.reason} What you see may be out of date.
          </p>
        )}
        <Timeline subject={subject} />
        <div class={`columns${browsing ? ' browsing' : ''}`}>
          <Sidebar records={tree} kind={kind} onChosen={() => setBrowsing(false)} />
          <Content kind={kind} collection={collection} records={records} subject={subject} />
          {route.record && <RecordPanel key={route.record} path={route.record} />}
        </div>
      </div>
    </PageContext.Provider>
  );
}
