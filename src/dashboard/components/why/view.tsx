import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { markdownOf } from '../../../kinds/index.ts';
import { describeKey } from '../../model/scope.ts';
import { formatTime } from '../../model/time.ts';
import { useShortcut } from '../../state/browser.ts';
import { useFocusReturn } from '../../state/focus.ts';
import { usePage } from '../../state/page.ts';
import { explaining, format, LIVE, moment } from '../../state/route.ts';
import { useExplanation } from '../../state/why.ts';
import { CopyButton } from '../copy-button.tsx';
import { Failure, Loading, Status } from '../notice.tsx';
import { Answer } from './answer.tsx';
import { ObjectLabel } from './change.tsx';
import { TimelineSection } from './timeline.tsx';

/** Why an object is unwell at the chosen moment, and its timeline. It takes the place of the table. */
export function WhyView({ path }: { path: string }): VNode {
  const { status, route, navigate } = usePage();
  const explanation = useExplanation(path);
  const { data: why, failure } = explanation.why;
  const close = (): void => navigate(explaining(undefined));
  // While a record is open beside this view, Esc closes the record.
  useShortcut('Escape', () => route.record ?? close());
  useShortcut('l', () => navigate(LIVE));
  const [element, scroller] = [useRef<HTMLElement>(null), useRef<HTMLDivElement>(null)];
  useFocusReturn(element);
  useEffect(() => scroller.current?.focus(), []);

  /** An address that shows this same answer later, when the trouble is over. */
  function lastingAddress(): string {
    const { why: subject, since, until, mark } = route;
    const cluster = status.clusters.length > 1 ? status.cluster : route.cluster;
    const scope = why?.subject.namespace;
    return new URL(
      format({ cluster, scope, why: subject, since, until, mark, ...(why && moment(why.at, why.rev)) }),
      location.href,
    ).href;
  }

  return (
    <main ref={element} class="content why" aria-label="Why" tabIndex={-1}>
      <div class="why-head">
        <button class="quiet" aria-label="Back to the table" title="Back to the table  Esc" onClick={close}>
          ←
        </button>
        <h2>
          <ObjectLabel object={why?.subject ?? { key: path, ...describeKey(path, status.collections) }} />
          {why?.subject.namespace && <span class="hint"> in {why.subject.namespace}</span>}
        </h2>
        {why && <Status {...why.health} />}
        <span class="why-actions">
          {route.at && (
            <>
              <strong class="as-of">As of {formatTime(route.at)}</strong>
              <button onClick={() => navigate(LIVE)}>Back to now</button>
            </>
          )}
          {why && <CopyButton label="Copy link" text={lastingAddress} />}
          {why && <CopyButton label="Copy as Markdown" text={() => markdownOf(why, explanation.timeline.data)} />}
        </span>
      </div>
      <div ref={scroller} class="scroller" tabIndex={-1}>
        {failure && <Failure error={failure} />}
        {!failure && !why && <Loading />}
        {!failure && why && (
          <>
            <Answer why={why} />
            <TimelineSection why={why} explanation={explanation} />
          </>
        )}
      </div>
    </main>
  );
}
