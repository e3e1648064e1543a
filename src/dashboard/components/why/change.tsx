import type { VNode } from 'preact';
import type { ObjectChange, ObjectName } from '../../../client/index.ts';
import { count } from '../../model/time.ts';
import { describeCircumstances, describeWhen, fieldLines } from '../../model/why.ts';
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

/** Who made a change, and when. `since` is the start of the trouble. */
export function Byline({ change, since }: { change: ObjectChange; since: string | null }): VNode {
  return (
    <p class="byline">
      {change.author ? <strong>{change.author}</strong> : 'Unknown author'}
      {[...describeCircumstances(change), describeWhen(change, since)].map((part) => ` · ${part}`)}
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
