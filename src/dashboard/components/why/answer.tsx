import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { ObjectChange, Suspect, Why } from '../../../client/index.ts';
import { count, formatTime } from '../../model/time.ts';
import { describeBlindSpot, describeRelation, headlineOf } from '../../model/why.ts';
import { CopyButton } from '../copy-button.tsx';
import { Status } from '../notice.tsx';
import { WhyButton } from './button.tsx';
import { Byline, ChangedFields, HistoryLink, ObjectLabel } from './change.tsx';

const FIRST_ITEMS = 3;
const VERDICTS: Record<Suspect['likelihood'], string> = {
  likely: 'Likely cause',
  possible: 'Possible cause',
  unlikely: 'Unlikely',
};

/** What was wrong and since when, beside the changes that may have caused it. */
export function Answer({ why }: { why: Why }): VNode {
  const { symptoms, suspects, later, gaps, unwell, since } = why;
  const [first] = since === null ? [] : suspects.filter(({ likelihood }) => likelihood !== 'unlikely');
  const others = suspects.filter((suspect) => suspect !== first);
  const renderChange = (change: ObjectChange | Suspect): VNode => (
    <OtherChange key={`${change.rev} ${change.key}`} change={change} since={since} />
  );
  return (
    <div class="answer">
      <section class="trouble" aria-label="What is wrong">
        <h3>{headlineOf(why)}</h3>
        <Items
          items={symptoms}
          render={({ source, summary, message, time }) => (
            <li key={`${source} ${summary}`} class="symptom">
              <strong>{summary}</strong>{' '}
              <span class="hint">
                {source === 'event' && 'Event, '}from {formatTime(time)}
              </span>
              {message && <p title={message}>{message}</p>}
            </li>
          )}
        />
        <Items
          title="Unwell here"
          items={unwell ?? []}
          render={({ object, health }) => (
            <li key={object.key} class="unwell">
              <span>
                <ObjectLabel object={object} />
              </span>
              <Status {...health} />
              <WhyButton path={object.key} level={health.level} />
            </li>
          )}
        />
      </section>
      {since !== null && (first ? <FirstSuspect suspect={first} since={since} /> : <NoSuspect why={why} />)}
      <section class="others" aria-label="Other changes">
        <Items title={since === null ? 'Recent changes' : 'Also changed before'} items={others} render={renderChange} />
        <Items title="Changed since" items={later} render={renderChange} />
        <Items
          title="A cause may lie in what is not known"
          items={[...new Set(gaps.map(describeBlindSpot))]}
          render={(text) => (
            <li key={text} class="blind-spot">
              {text}
            </li>
          )}
        />
      </section>
    </div>
  );
}

/** The first few items of a list, and the rest on request. An empty list shows nothing, not even its title. */
function Items<T>({
  title,
  items,
  render,
}: {
  title?: string;
  items: readonly T[];
  render: (item: T) => VNode;
}): VNode | null {
  const [showsAll, setShowsAll] = useState(false);
  if (items.length === 0) return null;
  const isLong = items.length > FIRST_ITEMS + 1;
  return (
    <div class="items">
      {title && <h4>{title}</h4>}
      <ol>{(isLong && !showsAll ? items.slice(0, FIRST_ITEMS) : items).map(render)}</ol>
      {isLong && (
        <button class="link" aria-expanded={showsAll} onClick={() => setShowsAll(!showsAll)}>
          {showsAll ? 'Fewer' : `${items.length - FIRST_ITEMS} more`}
        </button>
      )}
    </div>
  );
}

function FirstSuspect({ suspect, since }: { suspect: Suspect; since: string }): VNode {
  return (
    <section class={`suspect ${suspect.likelihood}`} aria-label="First suspect">
      <h4>
        {VERDICTS[suspect.likelihood]} <span class="hint">a guess, not proof</span>
      </h4>
      <h3>
        <ObjectLabel object={suspect.object} />: {suspect.summary}
      </h3>
      <Evidence change={suspect} since={since} />
    </section>
  );
}

function NoSuspect({ why: { from, suspects, gaps } }: { why: Why }): VNode {
  const finding =
    suspects.length === 0
      ? `Nothing that it depends on is known to have changed between ${formatTime(from)} and the trouble.`
      : `${count(suspects.length, 'change')} came before the trouble, but nothing points to ${suspects.length === 1 ? 'it' : 'them'}.`;
  return (
    <section class="suspect" aria-label="First suspect">
      <h3>No suspect</h3>
      <p>
        {finding} The cause may lie {gaps.length > 0 && 'in what is not known, or '}outside Kubernetes, as in traffic,
        data or another service.
      </p>
    </section>
  );
}

/** A change's author, its diff, and for a suspect the reasons and the way back. */
function Evidence({ change, since }: { change: ObjectChange & Partial<Suspect>; since: string | null }): VNode {
  const { reasons = [], undo, object } = change;
  return (
    <>
      <Byline change={change} since={since} />
      <ChangedFields change={change} />
      <p class="reasons">
        {reasons.join(' ')} <HistoryLink object={object} />
      </p>
      {undo && (
        <div class="undo">
          <span class="hint">To put it back</span>
          <code>{undo}</code>
          <CopyButton label="Copy" text={() => undo} />
        </div>
      )}
    </>
  );
}

function OtherChange({ change, since }: { change: ObjectChange & Partial<Suspect>; since: string | null }): VNode {
  const { time, object, summary, author, relation, likelihood } = change;
  return (
    <li>
      <details>
        <summary title={`${describeRelation(relation)}: ${summary}`}>
          <time dateTime={time}>{formatTime(time)}</time> <ObjectLabel object={object} />: {summary}{' '}
          <span class="hint">{[author, since && likelihood].filter(Boolean).join(' · ')}</span>
        </summary>
        <Evidence change={change} since={since} />
      </details>
    </li>
  );
}
