import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { Entry } from '../../client/index.ts';
import { authorOf, companionOf, healthOf, labelsOf, type ObjectHealth } from '../../kinds/index.ts';
import { describeKey, objectAt } from '../model/scope.ts';
import { formatTime } from '../model/time.ts';
import { useShortcut } from '../state/browser.ts';
import { useCaveats } from '../state/coverage.ts';
import { usePage } from '../state/page.ts';
import { useQuery } from '../state/query.ts';
import { pointOf } from '../state/route.ts';
import { ChangeFeed } from './change-feed.tsx';
import { ClusterEvents } from './cluster-events.tsx';
import { Yaml } from './code.tsx';
import { LabelChips } from './labels.tsx';
import { Banners, Failure, Loading, Notice, Status } from './notice.tsx';
import { Tabs } from './tabs.tsx';

/** One record at the chosen moment, and all its history. */
export function RecordPanel({ path }: { path: string }): VNode {
  const { client, status, kinds, route, navigate, now } = usePage();
  const { data, error } = useQuery<{ entry?: Entry; companion?: ObjectHealth }>(
    async (signal, previous) => {
      const options = { ...pointOf(route), signal };
      const entry = await client.get(path, options);
      const companionPath = companionOf(path);
      // The token may not cover a node's other record. The panel then shows the half of the health that it knows.
      const other = companionPath ? await client.get(companionPath, options).catch(() => undefined) : undefined;
      return {
        entry: previous?.entry?.rev === entry?.rev ? previous?.entry : entry,
        companion: other && healthOf(other.key, other.value),
      };
    },
    { subject: [client, path], refresh: [route.rev, route.at ?? now], pauseMs: 250 },
  );
  const caveats = useCaveats(path, { at: route.at ? new Date(route.at) : undefined });
  const close = (): void => navigate({ record: undefined });
  useShortcut('Escape', close);
  const panel = useRef<HTMLElement>(null);
  useEffect(() => {
    // On a narrow page the panel covers the list, so the focus must move to the panel.
    if (panel.current && getComputedStyle(panel.current).position === 'absolute') panel.current.focus();
  }, []);

  const entry = error ? undefined : data?.entry;
  const { kind, name } = describeKey(path, status.collections);
  const health = entry && healthOf(path, entry.value, data?.companion);
  const object = objectAt(path, kinds ?? []);
  const tabs = { yaml: 'YAML', history: 'History', ...(object && { events: 'Events' }) };
  const tab = route.panel && route.panel in tabs ? route.panel : 'yaml';

  function body(): VNode {
    if (error) return <Failure error={error} />;
    if (entry) return <RecordValue entry={entry} />;
    if (!data || caveats.isLoading) return <Loading />;
    if (caveats.emptiness) return <Notice title={caveats.emptiness.title}>{caveats.emptiness.text}</Notice>;
    const title = route.at ? `It did not exist at ${formatTime(route.at)}` : 'It does not exist now';
    return <Notice title={title}>Its history shows when it did.</Notice>;
  }

  return (
    <aside ref={panel} class="panel" aria-label="Record" tabIndex={-1}>
      <div class="panel-head">
        <h2>
          <span class="kind">{kind}</span> {name}
        </h2>
        {health?.label && <Status {...health} />}
        <button class="quiet" aria-label="Close the record" onClick={close}>
          ✕
        </button>
      </div>
      <p class="path">{path}</p>
      <div class="toolbar">
        <Tabs label="Record" tabs={tabs} selected={tab} onSelect={(id) => navigate({ panel: id })} />
      </div>
      {tab === 'history' && <ChangeFeed subject={path} ofRecord />}
      {tab === 'events' && object && <ClusterEvents {...object} />}
      {tab === 'yaml' && (
        <div class="scroller" tabIndex={0}>
          <Banners texts={caveats.warnings} />
          {body()}
        </div>
      )}
    </aside>
  );
}

function RecordValue({ entry }: { entry: Entry }): VNode {
  const { rev, time, reason, aliasOf, withheld, value } = entry;
  const remedy = usePage().status.caller.secrets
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
        <LabelChips labels={labelsOf(value)} focusable />
      </div>
      {withheld && <p class="banner">Secret values {remedy}</p>}
      {!(withheld && value === null) && <Yaml value={value} />}
    </>
  );
}
