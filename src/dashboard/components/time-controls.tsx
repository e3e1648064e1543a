import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { HistoryOptions, Selection } from '../../client/index.ts';
import { formatDuration } from '../../query/time.ts';
import { leftOutOf } from '../model/scope.ts';
import { localOffset } from '../model/time.ts';
import { RANGES, type TimeWindow } from '../model/window.ts';
import { useShortcut } from '../state/browser.ts';
import { usePage } from '../state/page.ts';
import { LIVE, moment, pointOf } from '../state/route.ts';

interface Props {
  subject: Selection;
  window: TimeWindow;
  oldest: number;
  problem: string | undefined;
}

/** A time as a `datetime-local` field takes it. */
function localText(time: number): string {
  return new Date(time + localOffset(time)).toISOString().slice(0, 19);
}

/** Says which moment is shown, and lets the user set a date, step by one change, or return to now. */
export function TimeControls({ subject, window, oldest, problem }: Props): VNode {
  const { client, route, navigate, now } = usePage();
  const [stepFailure, setStepFailure] = useState<string>();
  const shown = route.at ? Date.parse(route.at) : now;

  /** Back undoes the last change up to the moment shown. Forward adds the first change after that moment. */
  async function step(back: boolean): Promise<void> {
    if (!back && !route.at) return;
    const { at, rev } = pointOf(route);
    const options: HistoryOptions = back ? { reverse: true, until: rev ?? at } : { since: rev ?? new Date(shown + 1) };
    for await (const event of client.history(subject, {
      ...options,
      limit: 50,
      except: leftOutOf(subject),
      fields: ['kind'],
    })) {
      if (event.type === 'gap') continue;
      const time = Date.parse(event.time);
      return navigate(back ? moment(time - 1, event.rev - 1) : moment(time, event.rev), { replace: true });
    }
    if (!back) navigate({ at: undefined, rev: undefined });
  }
  function tryStep(back: boolean): void {
    setStepFailure(undefined);
    step(back).catch((error: Error) => setStepFailure(error.message));
  }

  /** From the past, compares that moment with now. From the present, compares with a little earlier. */
  function toggleComparison(): void {
    if (route.from) return navigate({ from: undefined, tab: undefined });
    const from = route.at ?? new Date(Math.max(oldest, now - window.span / 4)).toISOString();
    navigate({ ...LIVE, from, tab: 'changes' });
  }

  useShortcut('[', () => tryStep(true));
  useShortcut(']', () => tryStep(false));
  useShortcut('l', () => navigate(LIVE));
  useShortcut('c', toggleComparison);
  return (
    <div class="time-controls">
      <span class="steps">
        <button aria-label="One change back" title="One change back  [" onClick={() => tryStep(true)}>
          ‹
        </button>
        <button
          aria-label="One change forward"
          title="One change forward  ]"
          disabled={!route.at}
          onClick={() => tryStep(false)}
        >
          ›
        </button>
      </span>
      {route.at ? (
        <>
          <input
            type="datetime-local"
            step={1}
            aria-label="Time shown"
            value={localText(shown)}
            max={localText(Math.max(now, shown))}
            onChange={({ currentTarget: { value } }) => value && navigate(moment(value), { replace: true })}
          />
          <strong class="wide-only">{formatDuration(now - shown)} ago</strong>
          <button class="primary" onClick={() => navigate(LIVE)}>
            Back to now
          </button>
        </>
      ) : (
        <span>
          <strong>Now</strong> <span class="hint wide-only">Drag the chart to look back</span>
        </span>
      )}
      <span class="warn">{stepFailure ?? problem}</span>
      <span class="spacer" />
      <span class="legend wide-only" aria-hidden="true">
        <i class="create" /> created <i class="update" /> updated <i class="delete" /> deleted
      </span>
      <button aria-pressed={route.from !== undefined} onClick={toggleComparison}>
        Compare
      </button>
      <select
        aria-label="Time range"
        value={window.name}
        onChange={({ currentTarget }) => navigate({ range: currentTarget.value })}
      >
        {RANGES.map(({ name }) => (
          <option key={name}>{name}</option>
        ))}
      </select>
    </div>
  );
}
