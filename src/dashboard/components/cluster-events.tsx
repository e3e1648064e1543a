import type { VNode } from 'preact';
import { type ClusterEvent, concerns, EVENT_FIELDS, EventFolder, EVENTS, readEvent } from '../../kinds/index.ts';
import { outageSentences } from '../model/gaps.ts';
import type { ObjectName } from '../model/scope.ts';
import { formatTime } from '../model/time.ts';
import { useCaveats } from '../state/coverage.ts';
import { useHistory } from '../state/history.ts';
import { usePage } from '../state/page.ts';
import { Banners, Failure, Loading, Notice, Status } from './notice.tsx';

/** What the cluster has said about one object, newest first. It includes Events that the cluster has dropped. */
export function ClusterEvents({ kind, namespace, name }: ObjectName): VNode {
  const { now } = usePage();
  const path = namespace === undefined ? EVENTS : `${EVENTS}/${namespace}`;
  // A condition cannot quote every name. The lines are checked against the whole name below.
  const where = [`involvedObject.kind=${kind.kind}`, ...(name.includes('"') ? [] : [`involvedObject.name="${name}"`])];
  const { events, error, readOlder } = useHistory(path, undefined, now, { where, fields: EVENT_FIELDS });
  const { emptiness, isLoading } = useCaveats(path, { since: 0 });
  if (error) return <Failure error={error} />;
  if (!events || isLoading) return <Loading />;

  const folder = new EventFolder();
  for (const change of events) {
    const event = change.type === 'create' || change.type === 'update' ? readEvent(change.value) : undefined;
    if (event && 'key' in change && concerns(event, kind, name)) folder.add(change.key, event);
  }
  const lines = folder.lines.reverse();
  const gaps = outageSentences(events.filter((change) => change.type === 'gap'));
  return (
    <div class="scroller" tabIndex={0}>
      <Banners texts={gaps} />
      {lines.length === 0 && <Notice title={emptiness?.title ?? 'No Events'}>{emptiness?.text}</Notice>}
      <ol class="cluster-events">{lines.map(renderLine)}</ol>
      {readOlder && (
        <button class="more" onClick={readOlder}>
          Show older Events
        </button>
      )}
    </div>
  );
}

function renderLine({ type, reason, message, count, first, last }: ClusterEvent): VNode {
  return (
    <li key={`${reason} ${message}`}>
      <Status level={type === 'Warning' ? 'warn' : 'none'} label={reason} />
      <span class="hint">
        {formatTime(last)}
        {count > 1 && ` · ${count.toLocaleString()} times since ${formatTime(first)}`}
      </span>
      <p>{message}</p>
    </li>
  );
}
