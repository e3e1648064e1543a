import { offClocks } from '../../core/clock/off-clocks.ts';
import { tickStopwatch } from '../../core/clock/stopwatch.ts';
import { type JournalView, oldestOf } from '../read/journal-store.ts';
import type { EditOptions } from '../seal/editor.ts';
import type { JournalParts } from '../seal/parts.ts';
import { SLACK } from './retention.ts';

type Needs = Pick<JournalParts, 'settings' | 'etcd' | 'layout' | 'clock' | 'background' | 'reader' | 'ownCommits'>;

/** Unless it is asked for, a trim waits until history is older than its limit by the slack, or by this at most. */
const MOST_SLACK_SECONDS = 86_400;

/** The history in question, which is etcd's or the archive's, and its limit. */
interface AgeLimit {
  /** The clock of its oldest change. */
  firstClock: number | undefined;
  maxAge: number;
  /** The longest that any history is kept, if that is longer. */
  longestAge?: number;
  isAskedFor: boolean;
}

/** How far history is too old. One clock never decides that: the stopwatch must agree, or for a direct call, etcd. */
export async function cutForAge(
  parts: Needs,
  view: JournalView,
  { firstClock = Infinity, maxAge, longestAge, isAskedFor }: AgeLimit,
  { fence, signal }: EditOptions,
): Promise<number> {
  const { clock, ownCommits, reader } = parts;
  await clock.ready();
  const onSaved = (rev: number): void => ownCommits.add(rev);
  const tick = { horizon: oldestOf(view).rev, latest: view.state.last, maxAge, longestAge, fence, signal, onSaved };
  const byStopwatch = await tickStopwatch(parts, tick);
  const slack = isAskedFor ? 0 : Math.min(maxAge * SLACK, MOST_SLACK_SECONDS);
  if (firstClock >= clock.now() - (maxAge + slack) * 1000) return 0;
  const isSure = isAskedFor && clock.isConfirmed && (await offClocks(parts, signal)).length === 0;
  if (!isSure && byStopwatch === 0) return 0;
  const { position } = await reader.resolve({ at: new Date(clock.now() - maxAge * 1000), signal });
  return isSure ? position.rev : Math.min(position.rev, byStopwatch);
}
