import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { Entry } from '../../client/index.ts';
import { healthOf } from '../model/health.ts';
import { describeKey } from '../model/scope.ts';
import { formatTime } from '../model/time.ts';
import { labelsOf } from '../model/value.ts';
import { useShortcut } from '../state/browser.ts';
import { usePage } from '../state/page.ts';
import { useQuery } from '../state/query.ts';
import { pointOf } from '../state/route.ts';
import { ChangeFeed } from './change-feed.tsx';
import { Yaml } from './code.tsx';
import { Labels } from './labels.tsx';
import { Dot, Failure, Loading, Notice } from './notice.tsx';
import { Tabs } from './tabs.tsx';

/** One record at the chosen moment, and all its history. */
export function RecordPanel({ path }: { path: string }): VNode {
  const { client, status, route, navigate, now } = usePage();
  const { data, error } = useQuery<{ entry?: Entry }>(
    async (signal, previous) => {
      const entry = await client.get(path, { ...pointOf(route), signal });
      return previous && previous.entry?.rev === entry?.rev ? previous : { entry };
    },
    { subject: [client, path], refresh: [route.rev, route.at ?? now], pauseMs: 250 },
  );
  const close = (): void => navigate({ record: undefined });
  useShortcut('Escape', close);
  const panel = useRef<HTMLElement>(null);
  useEffect(() => {
    // On a narrow page the panel covers the list, so the keyboard must come along.
    if (panel.current && getComputedStyle(panel.current).position === 'absolute') panel.current.focus();
  }, []);

  const entry = error ? undefined : data?.entry;
  const { kind, name } = describeKey(path, status.collections);
  const health = entry && healthOf(path, entry.value);
  const tab = route.panel === 'history' ? 'history' : 'yaml';

  function body(): VNode {
    if (error) return <Failure error={error} />;
    if (entry) return <RecordValue entry={entry} />;
    if (!data) return <Loading />;
    const title = route.at ? `It did not exist at ${formatTime(route.at)}` : 'It does not exist now';
    return <Notice title={title}>Its history shows when it did.</Notice>;
  }

  return (
    <aside ref={panel} class="panel" aria-label="Record" tabIndex={-1}>
      <div class="panel-head">
        <h2>
          <span class="kind">{kind}</span> {name}
        </h2>
        {health?.label && (
          <span class={`status ${health.level}`}>
            <Dot level={health.level} />
            {health.label}
          </span>
        )}
        <button class="quiet" aria-label="Close the record" onClick={close}>
          ✕
        </button>
      </div>
      <p class="path">{path}</p>
      <div class="toolbar">
        <Tabs
          label="Record"
          tabs={{ yaml: 'YAML', history: 'History' }}
          selected={tab}
          onSelect={(id) => navigate({ panel: id })}
        />
      </div>
      {tab === 'history' ? (
        <ChangeFeed subject={path} ofRecord />
      ) : (
        <div class="scroller" tabIndex={0}>
          {body()}
        </div>
      )}
    </aside>
  );
}

function RecordValue({ entry }: { entry: Entry }): VNode {
  const { rev, time, manager, actor, reason, aliasOf, withheld, value } = entry;
  const remedy = usePage().status.caller.secrets
    ? 'are hidden. To see them, choose Show secrets.'
    : 'are withheld: reading them takes a permission of its own.';
  const who = manager ?? actor;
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
        <Labels labels={labelsOf(value)} focusable />
      </div>
      {withheld && <p class="banner">Secret values {remedy}</p>}
      {!(withheld && value === null) && <Yaml value={value} />}
    </>
  );
}
