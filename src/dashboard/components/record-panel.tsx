import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { Entry } from '../../client/index.ts';
import { authorOf, companionOf, healthOf, labelsOf, movesWithin, type ObjectHealth } from '../../kinds/index.ts';
import { formatDuration } from '../../query/time.ts';
import { describeKey, objectAt } from '../model/scope.ts';
import { formatTime } from '../model/time.ts';
import { useShortcut, useWidths } from '../state/browser.ts';
import { useCaveats } from '../state/coverage.ts';
import { useFocusReturn } from '../state/focus.ts';
import { usePage } from '../state/page.ts';
import { useQuery } from '../state/query.ts';
import type { Records } from '../state/records.ts';
import { momentOf, pointOf } from '../state/route.ts';
import { ChangeFeed } from './change-feed.tsx';
import { ClusterEvents } from './cluster-events.tsx';
import { Yaml } from './code.tsx';
import { LabelChips } from './labels.tsx';
import { Banners, Failure, Loading, Notice, Scroller, Status } from './notice.tsx';
import { Resizer } from './resizer.tsx';
import { Tabs } from './tabs.tsx';
import { WhyButton } from './why/button.tsx';

/** Whether a record that is not at `path` may yet turn out to have moved, because the tree has not caught up. */
function mayHaveMoved(path: string, { items, behind, error }: Records): boolean {
  if (movesWithin(path) === undefined || error) return false;
  return !items || behind !== undefined || items.some(({ key }) => key === path);
}

/** One record at the chosen moment, and all its history. `tree` holds the pods and workloads of that moment. */
export function RecordPanel({ path, tree }: { path: string; tree: Records }): VNode {
  const { client, status, kinds, route, navigate, now } = usePage();
  const { data, failure, behind } = useQuery<{ path: string; entry?: Entry; companion?: ObjectHealth }>(
    async (signal, previous) => {
      const options = { ...pointOf(route), signal };
      const entry = await client.get(path, options);
      const companionPath = companionOf(path);
      // The token may not cover a node's other record. The panel then shows the half of the health that it knows.
      const other = companionPath ? await client.get(companionPath, options).catch(() => undefined) : undefined;
      return {
        path,
        entry: previous?.path === path && previous.entry?.rev === entry?.rev ? previous?.entry : entry,
        companion: other && healthOf(other.key, other.value),
      };
    },
    { subject: [client], refresh: [path, route.at ?? now], moment: momentOf(route), pauseMs: 250 },
  );
  const caveats = useCaveats(path, { at: route.at ? new Date(route.at) : undefined });
  const close = (): void => navigate({ record: undefined });
  useShortcut('Escape', close);
  const panel = useRef<HTMLElement>(null);
  useFocusReturn(panel);
  const [{ width }, chooseWidth] = useWidths('panel');
  useEffect(() => {
    // On a narrow page the panel covers the list, so the focus must move to the panel.
    if (panel.current && getComputedStyle(panel.current).position === 'absolute') panel.current.focus();
  }, []);

  const entry = failure ? undefined : data?.entry;
  const { kind, name } = describeKey(path, status.collections);
  const health = entry && !behind && healthOf(path, entry.value, data?.companion);
  const object = objectAt(path, kinds ?? []);
  const companion = companionOf(path);
  const otherHalf = status.collections.some(({ root }) => companion?.startsWith(`${root}/`)) ? companion : undefined;
  const tabs = { yaml: 'YAML', history: 'History', ...(object && { events: 'Events' }) };
  const tab = route.panel && route.panel in tabs ? route.panel : 'yaml';

  function body(): VNode {
    if (failure) return <Failure error={failure} />;
    if (entry) return <RecordValue entry={entry} />;
    if (data?.path !== path || caveats.isLoading || mayHaveMoved(path, tree)) return <Loading />;
    if (caveats.emptiness) return <Notice title={caveats.emptiness.title}>{caveats.emptiness.text}</Notice>;
    const title = route.at ? `It did not exist at ${formatTime(route.at)}` : 'It does not exist now';
    return <Notice title={title}>Its history shows when it did.</Notice>;
  }

  return (
    <aside
      ref={panel}
      class="panel"
      aria-label="Record"
      tabIndex={-1}
      style={{ '--chosen-width': width && `${width}px` }}
    >
      <div class="panel-head">
        <h2>
          <span class="kind">{kind}</span> {name}
        </h2>
        {health && health.label && <Status {...health} />}
        <WhyButton path={path} level={(health && health.level) || 'none'} />
        <button class="quiet" aria-label="Close the record" onClick={close}>
          ✕
        </button>
      </div>
      <p class="path">{path}</p>
      <div class="toolbar">
        <Tabs label="Record" tabs={tabs} selected={tab} onSelect={(id) => navigate({ panel: id })} />
      </div>
      {tab === 'history' && <ChangeFeed subject={otherHalf ? [path, otherHalf] : path} ofRecord />}
      {tab === 'events' && object && <ClusterEvents {...object} />}
      {tab === 'yaml' && (
        <Scroller behind={behind && !failure}>
          <Banners texts={caveats.warnings} />
          {body()}
        </Scroller>
      )}
      <Resizer label="the record" edge="left" least={300} onResize={(to) => chooseWidth({ width: to })} />
    </aside>
  );
}

/** When a record with a TTL expires. The time is reckoned from its last write, which may have kept an earlier expiry. */
function describeExpiry({ ttl, time }: Entry, shownAt: number): string | undefined {
  if (ttl === undefined) return undefined;
  const lifetime = `TTL ${formatDuration(ttl * 1000)}`;
  const end = Date.parse(time ?? '') + ttl * 1000;
  if (!(end > shownAt)) return `${lifetime}: it expires as soon as its writer no longer renews it.`;
  return `${lifetime}: unless it is renewed, it expires by about ${formatTime(end)}, in ${formatDuration(end - shownAt)}.`;
}

function RecordValue({ entry }: { entry: Entry }): VNode {
  const { rev, time, reason, aliasOf, withheld, value } = entry;
  const { status, route, now } = usePage();
  const expiry = describeExpiry(entry, route.at ? Date.parse(route.at) : now);
  const remedy = status.caller.secrets
    ? 'are hidden. To see them, choose Show secrets.'
    : 'are withheld: reading them takes a permission of its own.';
  const who = authorOf(entry);
  const facts = [
    `Revision ${rev}`,
    time && formatTime(time),
    who && `by ${who}`,
    reason,
    aliasOf && `alias of ${aliasOf}`,
  ];
  return (
    <>
      <div class="facts">
        <p>{facts.filter(Boolean).join(' · ')}</p>
        {expiry && <p>{expiry}</p>}
        <LabelChips labels={labelsOf(value)} />
      </div>
      {withheld && <p class="banner">Secret values {remedy}</p>}
      {!(withheld && value === null) && <Yaml value={value} />}
    </>
  );
}
