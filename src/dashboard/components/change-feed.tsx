import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Selection, StreamEvent } from '../../client/index.ts';
import { attributionOf, summarizeEvent } from '../model/changes.ts';
import { searchTest } from '../model/filters.ts';
import { leftOutOf } from '../model/scope.ts';
import { count } from '../model/time.ts';
import { useCaveats } from '../state/coverage.ts';
import { useHistory } from '../state/history.ts';
import { usePage } from '../state/page.ts';
import { pointOf } from '../state/route.ts';
import { Events } from './change.tsx';
import { ARCHIVE_AWAY, Banners, Failure, Loading, Notice } from './notice.tsx';

/** What changed up to the chosen moment, newest first. `ofRecord` ignores the moment and the search. */
export function ChangeFeed({ subject, ofRecord = false }: { subject: Selection; ofRecord?: boolean }): VNode {
  const { route, now } = usePage();
  const [withRoutine, setWithRoutine] = useState(false);
  const { at, rev } = pointOf(ofRecord ? {} : route);
  const { events, error, cutShortBy, showOlder } = useHistory(subject, rev ?? at, now, { except: leftOutOf(subject) });
  const { warnings, emptiness } = useCaveats(subject, { since: 0, until: rev ?? at });
  if (error) return <Failure error={error} />;
  if (!events) return <Loading />;

  const found = searchTest(ofRecord ? '' : route.q);
  function isShown(event: StreamEvent): boolean {
    if (event.type === 'gap' || event.type === 'invalid') return true;
    const { text, weight } = summarizeEvent(event);
    const { who, why } = attributionOf(event);
    return (withRoutine || weight !== 'routine') && found(`${event.key} ${text} ${who} ${why}`.toLowerCase());
  }
  const shown = events.filter(isShown);
  return (
    <>
      {cutShortBy && (
        <p class="banner" role="alert" title={cutShortBy.message}>
          {ARCHIVE_AWAY}, so older changes are missing here.
        </p>
      )}
      <div class="scroller">
        <Banners texts={emptiness && shown.length > 0 ? [emptiness.text, ...warnings] : warnings} />
        {shown.length > 0 ? (
          <Events events={shown} named={!ofRecord} />
        ) : (
          <Notice title={emptiness?.title ?? 'No changes to show'}>{emptiness?.text}</Notice>
        )}
        {showOlder && (
          <button class="more" onClick={showOlder}>
            Show older changes
          </button>
        )}
      </div>
      <footer class="footer">
        <span>
          {shown.length} of the last {count(events.length, 'change')}
        </span>
        <span class="spacer" />
        <label>
          <input type="checkbox" checked={withRoutine} onChange={() => setWithRoutine(!withRoutine)} /> Routine status
          updates
        </label>
      </footer>
    </>
  );
}
