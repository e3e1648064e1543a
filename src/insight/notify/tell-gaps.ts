import { createHash } from 'node:crypto';
import type { Gap } from '../../events/index.ts';
import { gapSentence } from '../../kinds/index.ts';
import { iso } from '../read/history-source.ts';
import type { Memory } from './memory.ts';
import { type Draft, formatTime } from './wording.ts';

const [MOST_GAPS, MOST_PATHS] = [5, 100];

/** A text that is the same for open gaps with the same paths, whatever their reasons. */
export function digestOf(gaps: readonly Gap[]): string {
  const paths = [...new Set(gaps.flatMap((gap) => gap.paths))].sort();
  return paths.length === 0 ? '' : createHash('sha256').update(paths.join(' ')).digest('base64url');
}

/** The mirror records a gap for each kind. This joins those that have the same reason. */
function joined(gaps: readonly Gap[]): Gap[] {
  const byReason = new Map<string, Gap>();
  for (const gap of gaps) {
    const { paths, from, to } = byReason.get(gap.reason) ?? gap;
    byReason.set(gap.reason, {
      ...gap,
      paths: [...new Set([...paths, ...gap.paths])],
      from: from < gap.from ? from : gap.from,
      ...(to && gap.to && { to: to > gap.to ? to : gap.to }),
    });
  }
  return [...byReason.values()].slice(0, MOST_GAPS);
}

function contentOf(given: readonly Gap[]): Pick<Draft, 'details' | 'gaps'> {
  const gaps = joined(given);
  return {
    details: gaps.map((gap) => gapSentence(gap, formatTime)),
    gaps: gaps.map(({ paths, from, to, reason }) => ({ paths: paths.slice(0, MOST_PATHS), from, to, reason })),
  };
}

/** The message about gaps that have ended. With `seesAgain`, it also ends a blindness that was told. */
export function gapMessage(gaps: readonly Gap[], seesAgain = false): Draft {
  const [{ from, to = from, paths }] = gaps as [Gap];
  return {
    type: seesAgain ? 'sighted' : 'blind',
    identity: [from, to, paths],
    time: to,
    title: seesAgain ? 'Annals sees the cluster again' : 'Annals was blind for a time, so some changes may be missing',
    ...contentOf(gaps),
  };
}

/**
 * The messages about what the mirror could not see, and cannot see now. `open` counts only once it `isSteady`, so
 * that a mirror which restarts, or catches up kind by kind, makes no more than two messages.
 */
export function tellGaps(ended: readonly Gap[], open: readonly Gap[], isSteady: boolean, memory: Memory): Draft[] {
  const { blind, clock } = memory;
  const digest = digestOf(open);
  if (ended.length > 0 && blind && digest === '') {
    memory.blind = undefined;
    return [gapMessage(ended, true)];
  }
  const messages = ended.length > 0 ? [gapMessage(ended)] : [];
  if (!isSteady || digest === (blind?.digest ?? '')) return messages;

  const from = open.map((gap) => gap.from).sort()[0];
  const count = new Set(open.flatMap(({ paths }) => paths)).size;
  // Changes from before the mirror went blind are told first.
  if (from !== undefined && Date.parse(from) > clock) return messages;
  memory.blind = from === undefined ? undefined : { digest, count, from };
  const identity = [blind?.digest, blind?.from, digest, from];
  if (from === undefined) {
    const details = [`It had been blind since ${formatTime(blind!.from)}.`];
    return [
      ...messages,
      { type: 'sighted', identity, time: iso(clock), title: 'Annals sees the cluster again', details },
    ];
  }
  const title =
    count < (blind?.count ?? 0)
      ? 'Annals sees more of the cluster, but is still partly blind'
      : 'Annals is blind to the cluster, so changes and failures may go unreported';
  return [...messages, { type: 'blind', identity, time: blind ? iso(clock) : from, title, ...contentOf(open) }];
}
