import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { ObjectChange, Suspect, Why } from '../../../client/index.ts';
import { headlineOf, verdictOf } from '../../../kinds/index.ts';
import { formatTime } from '../../model/time.ts';
import { blindSpotSentences, describeRelation, firstSuspectOf } from '../../model/why.ts';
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
  const first = firstSuspectOf(why);
  const others = suspects.filter((suspect) => suspect !== first);
  const renderChange = (change: ObjectChange | Suspect): VNode => (
    <OtherChange key={`${change.rev} ${change.key}`} change={change} since={since} />
  );
  return (
    <div class="answer">
      <h3>{headlineOf(why, formatTime)}</h3>
      <section class="trouble" aria-label="What is wrong">
        <Items
          title="Symptoms"
          items={symptoms}
          render={({ source, summary, message, time }) => (
            <li key={`${source} ${summary}`} class="symptom">
              <time dateTime={time}>{formatTime(time)}</time>
              <div>
                {summary}
                {message && <p title={message}>{message}</p>}
              </div>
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
      <div class="verdict">
        {first ? <FirstSuspect suspect={first} since={since} /> : since && <NoSuspect why={why} />}
        <Items
          title={since ? 'A cause may lie in what is not known' : 'Not known'}
          items={blindSpotSentences(gaps)}
          render={(text) => (
            <li key={text} class="blind-spot">
              {text}
            </li>
          )}
        />
      </div>
      <section class="others" aria-label="Other changes">
        <Items title={since === null ? 'Recent changes' : 'Also changed before'} items={others} render={renderChange} />
        <Items title="Changed since" items={later} render={renderChange} />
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

function FirstSuspect({ suspect, since }: { suspect: Suspect; since: string | null }): VNode {
  return (
    <section class={`suspect ${suspect.likelihood}`} aria-label="First suspect">
      <h4>
        {VERDICTS[suspect.likelihood]} <span class="hint">a guess, not proof</span>
      </h4>
      <p>
        <ObjectLabel object={suspect.object} />
      </p>
      <h3>{suspect.summary}</h3>
      <Evidence change={suspect} since={since} />
    </section>
  );
}

function NoSuspect({ why }: { why: Why }): VNode {
  return (
    <section class="suspect" aria-label="No suspect">
      <p>{verdictOf(why, formatTime)}</p>
    </section>
  );
}

/** A change's author, its diff, and for a suspect the reasons and the way back. */
function Evidence({ change, since }: { change: ObjectChange & Partial<Suspect>; since: string | null }): VNode {
  const { reasons = [], undo, object } = change;
  return (
    <>
      <Byline change={change} since={since} withTime />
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
  const { time, object, summary, relation, likelihood } = change;
  return (
    <li>
      <details>
        <summary title={describeRelation(relation)}>
          <time dateTime={time}>{formatTime(time)}</time>
          <div>
            {summary}{' '}
            <span class="hint">
              · {object.kind} {object.name}
            </span>
          </div>
          <span class="hint">{since && likelihood}</span>
        </summary>
        <Evidence change={change} since={since} />
      </details>
    </li>
  );
}
