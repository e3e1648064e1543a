import type { VNode } from 'preact';
import { usePage } from '../state/page.ts';

/** Labels as chips. Clicking a label adds it to the table's filter. */
export function LabelChips({ labels, focusable }: { labels: ReadonlyMap<string, string>; focusable: boolean }): VNode {
  const { route, navigate } = usePage();
  function filterBy(event: Event, term: string): void {
    event.stopPropagation();
    if (!route.labels?.split(',').includes(term)) navigate({ labels: route.labels ? `${route.labels},${term}` : term });
  }
  return (
    <span class="labels">
      {[...labels].map(([name, value]) => (
        <button key={name} tabIndex={focusable ? 0 : -1} onClick={(event) => filterBy(event, `${name}=${value}`)}>
          {`${name}=${value}`}
        </button>
      ))}
    </span>
  );
}
