import type { VNode } from 'preact';
import type { ObjectChange, ObjectName } from '../../../client/index.ts';
import { creditOf, timingOf } from '../../../kinds/index.ts';
import { count, formatTime } from '../../model/time.ts';
import { fieldLines } from '../../model/why.ts';
import { usePage } from '../../state/page.ts';
import { Diff } from '../code.tsx';

/** An object's kind and name. */
export function ObjectLabel({ object }: { object: ObjectName }): VNode {
  return (
    <>
      <span class="kind">{object.kind}</span> {object.name}
    </>
  );
}

interface BylineProps {
  change: ObjectChange;
  /** The start of the trouble. */
  since: string | null;
  withTime?: boolean;
}

/** Who made a change, and how its time lies to the start of the trouble. */
export function Byline({ change, since, withTime = false }: BylineProps): VNode {
  const { time, interval } = change;
  const when = interval
    ? [`Between ${formatTime(interval.from)} and ${formatTime(interval.to)}`]
    : [withTime && formatTime(time), timingOf(change, { since })].filter(Boolean);
  const { address } = change.user ?? {};
  return (
    <p class="byline">
      {when.map((part) => `${part}, `)}
      <span class="credit">{creditOf(change)}</span>
      {address && `, from ${address}`}
    </p>
  );
}

/** The fields that a change altered. */
export function ChangedFields({ change }: { change: ObjectChange }): VNode {
  const { changes, omittedChanges, withheld } = change;
  return (
    <>
      {changes.length > 0 && <Diff lines={fieldLines(changes)} />}
      {omittedChanges && <p class="byline">And {count(omittedChanges, 'more field')}, which its history shows.</p>}
      {withheld && <p class="byline">What changed in this Secret is withheld.</p>}
    </>
  );
}

/** Opens an object's whole history beside the explanation. */
export function HistoryLink({ object }: { object: ObjectName }): VNode {
  const { navigate } = usePage();
  return (
    <button class="link" onClick={() => navigate({ record: object.key, panel: 'history' })}>
      Open its history
    </button>
  );
}
