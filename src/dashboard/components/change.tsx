import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Event, StreamEvent } from '../../client/index.ts';
import { attributionOf, describeGap, summarizeEvent } from '../model/changes.ts';
import { describeKey } from '../model/scope.ts';
import { formatTime } from '../model/time.ts';
import { usePage } from '../state/page.ts';
import { LIVE, moment } from '../state/route.ts';
import { YamlDiff } from './code.tsx';

const SIGNS = { create: '+', update: '~', delete: '−' };

interface ChangeProps {
  type: Event['type'];
  /** The record's path, if the line should name it. */
  path?: string;
  summary: string;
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
  path,
  summary,
  isEdit,
  time,
  who,
  startsOpen = false,
  details,
}: ChangeProps): VNode {
  const { status } = usePage();
  const [open, setOpen] = useState(startsOpen);
  const record = path && describeKey(path, status.collections);
  return (
    <li class="change">
      <button class="change-line" aria-expanded={open} onClick={() => setOpen(!open)}>
        {time && <time dateTime={time}>{formatTime(time)}</time>}
        <span class={`sign ${type}`} role="img" aria-label={type}>
          {SIGNS[type]}
        </span>
        {record && (
          <span class="subject" title={path}>
            <span class="kind">{record.kind}</span> {record.name}
          </span>
        )}
        <span class={isEdit ? 'summary edit' : 'summary'} title={summary}>
          {summary}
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

/** A list of events. With `named`, each line names its record. Without it, the latest edit starts open. */
export function Events({ events, named }: { events: readonly StreamEvent[]; named: boolean }): VNode {
  const gaps = new Set<string>();
  const latestEdit = events.find((event) => event.type === 'update' && summarizeEvent(event).weight === 'edit');
  function renderEvent(event: StreamEvent): VNode | undefined {
    if (event.type === 'gap' || event.type === 'invalid') {
      const text = event.type === 'gap' ? describeGap(event) : `${event.key} cannot be read: ${event.error}`;
      // A mirror's outage leaves the same gap in each collection.
      if (gaps.has(text)) return undefined;
      gaps.add(text);
      return (
        <li key={text} class="banner">
          {text}
        </li>
      );
    }
    const { who, why } = attributionOf(event);
    return (
      <ChangeLine
        key={`${event.rev} ${event.type} ${event.key}`}
        type={event.type}
        path={named ? event.key : undefined}
        summary={summarizeEvent(event).text}
        isEdit={summarizeEvent(event).weight === 'edit'}
        time={event.time}
        who={why ? `${who} · ${why}` : who}
        startsOpen={!named && event === latestEdit}
        details={() => <EventDetails event={event} named={named} />}
      />
    );
  }
  return <ol class="changes">{events.map(renderEvent)}</ol>;
}

function EventDetails({ event, named }: { event: Event; named: boolean }): VNode {
  const { navigate } = usePage();
  const { who, why } = attributionOf(event);
  const { user, manager } = event;
  const tool = user && (user.agent ?? manager);
  const via = (tool ? `, with ${tool}` : '') + (user?.address ? `, from ${user.address}` : '');
  const during =
    event.interval && ` It happened between ${formatTime(event.interval.from)} and ${formatTime(event.interval.to)}.`;
  const before = { ...LIVE, ...moment(Date.parse(event.time) - 1, event.rev - 1), tab: undefined };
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
