import type { VNode } from 'preact';
import { arrowKeysAmong } from '../state/focus.ts';

interface Props {
  label: string;
  /** Each tab's title, by its id. */
  tabs: Record<string, string>;
  selected: string;
  onSelect: (id: string) => void;
}

/** A row of tabs. It is one tab stop, within which the arrow keys move. */
export function Tabs({ label, tabs, selected, onSelect }: Props): VNode {
  return (
    <div class="tabs" role="tablist" aria-label={label} onKeyDown={arrowKeysAmong('button')}>
      {Object.entries(tabs).map(([id, title]) => (
        <button
          key={id}
          role="tab"
          aria-selected={id === selected}
          tabIndex={id === selected ? 0 : -1}
          onClick={() => onSelect(id)}
        >
          {title}
        </button>
      ))}
    </div>
  );
}
