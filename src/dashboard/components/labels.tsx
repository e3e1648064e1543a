import type { VNode } from 'preact';
import { usePage } from '../state/page.ts';

/** Labels as chips. Clicking one adds it to the table's filter. */
export function Labels({ labels, focusable }: { labels: ReadonlyMap<string, string>; focusable: boolean }): VNode {
  const { route, navigate } = usePage();
  function filterBy(event: Event, term: string): void {
    event.stopPropagation();
    const terms = new Set([...(route.labels ? route.labels.split(',') : []), term]);
    navigate({ labels: [...terms].join(',') });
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
