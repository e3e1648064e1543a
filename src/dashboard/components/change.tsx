import type { ComponentChildren, VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { Event } from '../../client/index.ts';
import { describeOutcome } from '../../kinds/index.ts';
import { attributionOf, summarizeEvent } from '../model/changes.ts';
import { changeOf, type FeedRow, type Rollout } from '../model/feed.ts';
import { type NameSplitter, nameSplitter } from '../model/names.ts';
import { describeKey } from '../model/scope.ts';
import { count, formatTime } from '../model/time.ts';
import { usePage } from '../state/page.ts';
import { LIVE, moment } from '../state/route.ts';
import { YamlDiff } from './code.tsx';
import { Name } from './name.tsx';

const SIGNS = { create: '+', update: '~', delete: '−' };
const FOLDED_PAGE = 200;

interface ChangeProps {
  type: Event['type'];
  /** The record, if the line should name it. */
  subject?: { path: string; split: NameSplitter };
  summary: string;
  /** What came of the change. It stands under the summary. */
  outcome?: ComponentChildren;
  /** Someone asked for this change, so it stands out from the changes that it caused. */
  isEdit?: boolean;
  time?: string;
  who?: string;
  startsOpen?: boolean;
  /** Rendered only once the line is opened. */
  details: () => ComponentChildren;
}

/** One change as a line, which opens to show its details. */
export function ChangeLine({
  type,
  subject,
  summary,
  outcome,
  isEdit,
  time,
  who,
  startsOpen = false,
  details,
}: ChangeProps): VNode {
  const { status } = usePage();
  const [open, setOpen] = useState(startsOpen);
  const record = subject && describeKey(subject.path, status.collections);
  return (
    <li class="change">
      <button class="change-line" aria-expanded={open} onClick={() => setOpen(!open)}>
        {time && <time dateTime={time}>{formatTime(time)}</time>}
        <span class={`sign ${type}`} role="img" aria-label={type}>
          {SIGNS[type]}
        </span>
        {subject && record && (
          <span class="subject" title={subject.path}>
            <span class="kind">{record.kind}</span> <Name text={record.name} split={subject.split} />
          </span>
        )}
        <span class={isEdit ? 'summary edit' : 'summary'} title={summary}>
          {summary}
          {outcome}
        </span>
        {who && (
          <span class="who" title={who}>
            {who}
          </span>
        )}
      </button>
      {open && <div class="change-details">{details()}</div>}
    </li>
  );
}

/** A list of changes. With `named`, each line names its record. Without it, the latest edit starts open. */
export function Feed({ rows, named }: { rows: readonly FeedRow[]; named: boolean }): VNode {
  const { status } = usePage();
  const changes = rows.flatMap((row) => changeOf(row) ?? []);
  const latestEdit = changes.find((event) => event.type === 'update' && summarizeEvent(event).weight === 'edit');
  const split = useMemo(
    () => nameSplitter(changes.map(({ key }) => describeKey(key, status.collections).name)),
    [rows],
  );
  function renderRow(row: FeedRow): VNode {
    if (row.type === 'warning' || row.type === 'remark') {
      return (
        <li key={row.text} class={row.type === 'warning' ? 'banner' : 'remark'}>
          {row.text}
        </li>
      );
    }
    const event = changeOf(row) as Event;
    const rollout = row.type === 'rollout' ? row : undefined;
    const { text, weight } = summarizeEvent(event);
    const { who, why } = attributionOf(event);
    return (
      <ChangeLine
        key={`${event.rev} ${event.type} ${event.key}`}
        type={event.type}
        subject={named ? { path: event.key, split } : undefined}
        summary={text}
        outcome={rollout && <Outcome rollout={rollout} />}
        isEdit={weight === 'edit'}
        time={event.time}
        who={why ? `${who} · ${why}` : who}
        startsOpen={!named && event === latestEdit}
        details={() => (
          <>
            <EventDetails event={event} named={named} />
            {rollout && <Folded events={rollout.folded} named={named} />}
          </>
        )}
      />
    );
  }
  return <ol class="changes">{rows.map(renderRow)}</ol>;
}

function Outcome({ rollout }: { rollout: Rollout }): VNode {
  const level = rollout.outcome === 'stalled' ? 'bad' : rollout.problems.length > 0 ? 'warn' : '';
  return <span class={`outcome ${level}`}>Rollout {describeOutcome(rollout)}</span>;
}

/** The changes that followed from a rollout, oldest first, as the user asks for them. */
function Folded({ events, named }: { events: readonly Event[]; named: boolean }): VNode {
  const [limit, setLimit] = useState(0);
  const rows = useMemo(() => events.slice(0, limit), [events, limit]);
  const left = events.length - rows.length;
  return (
    <div class="folded">
      <Feed rows={rows} named={named} />
      {left > 0 && (
        <button class="link" onClick={() => setLimit(limit + FOLDED_PAGE)}>
          {limit > 0
            ? `Show more of the other ${left.toLocaleString()}`
            : `Show the ${count(left, 'change')} that followed`}
        </button>
      )}
    </div>
  );
}

function EventDetails({ event, named }: { event: Event; named: boolean }): VNode {
  const { navigate } = usePage();
  const { who, why } = attributionOf(event);
  const { user, manager } = event;
  const tool = user && (user.agent ?? manager);
  const via = (tool ? `, with ${tool}` : '') + (user?.address ? `, from ${user.address}` : '');
  const during =
    event.interval && ` It happened between ${formatTime(event.interval.from)} and ${formatTime(event.interval.to)}.`;
  const before = { ...LIVE, ...moment(Date.parse(event.time) - 1, event.rev - 1), tab: undefined, q: undefined };
  return (
    <>
      <p class="actions">
        <span>
          Revision {event.rev}, by {who}
          {via}
          {why && ` · ${why}`}.{during}
        </span>
        <button class="link" onClick={() => navigate(before)}>
          Show just before
        </button>
        {named && (
          <button class="link" onClick={() => navigate({ record: event.key, panel: 'history' })}>
            Open record
          </button>
        )}
      </p>
      <YamlDiff before={event.previous ?? undefined} after={event.value ?? undefined} />
    </>
  );
}
