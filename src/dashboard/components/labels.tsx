import type { VNode } from 'preact';
import { withLabel } from '../model/filters.ts';
import type { NameSplitter } from '../model/names.ts';
import { usePage } from '../state/page.ts';
import { Name } from './name.tsx';

interface Props {
  labels: ReadonlyMap<string, string>;
  /** Given in the table, where long labels are cut and are no tab stops. */
  split?: NameSplitter;
}

/** Labels as chips. Clicking a label adds it to the table's filter. */
export function LabelChips({ labels, split }: Props): VNode {
  const { route, navigate } = usePage();
  function filterBy(event: Event, name: string, value: string): void {
    event.stopPropagation();
    navigate({ labels: withLabel(route.labels, name, value) });
  }
  return (
    <span class="labels">
      {[...labels].map(([name, value]) => {
        const text = `${name}=${value}`;
        return (
          <button key={name} title={text} tabIndex={split ? -1 : 0} onClick={(event) => filterBy(event, name, value)}>
            {split ? <Name text={text} split={split} /> : text}
          </button>
        );
      })}
    </span>
  );
}
