import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { Selection } from '../../client/index.ts';
import { changeOf, feedOf, isRoutineRow, withUnnamedTimes } from '../model/feed.ts';
import { leftOutOf } from '../model/scope.ts';
import { count, formatTime } from '../model/time.ts';
import { useCaveats } from '../state/coverage.ts';
import { useHistory } from '../state/history.ts';
import { usePage } from '../state/page.ts';
import { pointOf } from '../state/route.ts';
import { Feed } from './change.tsx';
import { ARCHIVE_AWAY, Banners, Failure, Loading, Notice, Scroller } from './notice.tsx';

/** How many changes may be read to reach the start of a rollout: for a Service or a workload, and for anything else. */
const [LONGEST_ROLLOUT, LONGEST_BURST] = [5000, 1000];
const ROWS_A_PAGE = 200;

/**
 * What changed up to the chosen moment, newest first. A search covers all the time that the chart shows. `ofRecord`
 * ignores the moment and the search.
 */
export function ChangeFeed({ subject, ofRecord = false }: { subject: Selection; ofRecord?: boolean }): VNode {
  const { route, now, timeWindow } = usePage();
  const [withRoutine, setWithRoutine] = useState(false);
  const { at, rev } = pointOf(ofRecord ? {} : route);
  const search = (!ofRecord && route.q?.trim()) || undefined;
  // The chart moves on with the clock. A search keeps its start, so that only newer changes need to be read.
  const since = useMemo(
    () => (search ? new Date(timeWindow.start) : undefined),
    [search, timeWindow.name, timeWindow.following || timeWindow.start],
  );
  const burst = search ? 0 : Array.isArray(subject) ? LONGEST_ROLLOUT : LONGEST_BURST;
  const { warnings, emptiness, unnamed } = useCaveats(subject, { since: 0, until: rev ?? at });
  const query = { except: leftOutOf(subject), search, since, burst, awaitsUsers: unnamed !== undefined };
  const { events, error, behind, cutShortBy, readOlder } = useHistory(subject, rev ?? at, now, query);
  const allRows = useMemo(() => {
    const all = feedOf(events ?? [], { fold: !search });
    return withUnnamedTimes(withRoutine || search ? all : all.filter((row) => !isRoutineRow(row)), unnamed);
  }, [events, withRoutine, JSON.stringify(unnamed)]);
  const [mostRows, setMostRows] = useState(ROWS_A_PAGE);
  const rows = useMemo(() => allRows.slice(0, mostRows), [allRows, mostRows]);
  const hasOlder = rows.length < allRows.length || readOlder !== undefined;
  function showOlder(): void {
    setMostRows(rows.length + ROWS_A_PAGE);
    if (allRows.length < rows.length + ROWS_A_PAGE) readOlder?.();
  }
  if (error) return <Failure error={error} />;
  if (!events) return <Loading />;

  const shown = rows.filter(changeOf).length;
  const searched = since && `since ${formatTime(since.getTime())}`;
  const nothing = searched
    ? {
        title: 'Nothing matches',
        text: `All changes ${searched} were searched. To go further back, choose a longer range.`,
      }
    : { title: 'No changes to show', text: undefined };
  const { title, text } = (!searched && emptiness) || nothing;
  return (
    <>
      {cutShortBy && (
        <p class="banner" role="alert" title={cutShortBy.message}>
          {ARCHIVE_AWAY}, so older changes are missing here.
        </p>
      )}
      <Scroller behind={behind}>
        <Banners texts={emptiness && (shown > 0 || searched) ? [emptiness.text, ...warnings] : warnings} />
        <Feed rows={rows} named={!ofRecord} />
        {shown === 0 && <Notice title={title}>{text}</Notice>}
        {hasOlder && (
          <button class="more" onClick={showOlder}>
            Show older changes
          </button>
        )}
      </Scroller>
      <footer class="footer">
        {searched ? (
          <span>
            {hasOlder && 'The last '}
            {count(shown, 'matching change')} {searched}
          </span>
        ) : (
          <>
            <span>
              {shown} of the last {count(events.filter(({ type }) => type !== 'gap').length, 'change')}
            </span>
            <span class="spacer" />
            <label>
              <input type="checkbox" checked={withRoutine} onChange={() => setWithRoutine(!withRoutine)} /> Routine
              status updates
            </label>
          </>
        )}
      </footer>
    </>
  );
}
