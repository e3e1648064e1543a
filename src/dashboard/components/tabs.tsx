import type { VNode } from 'preact';

interface Props {
  label: string;
  /** Each tab's title, by its id. */
  tabs: Record<string, string>;
  selected: string;
  onSelect: (id: string) => void;
}

export function Tabs({ label, tabs, selected, onSelect }: Props): VNode {
  function onKeyDown({ key, target }: KeyboardEvent): void {
    const { previousElementSibling, nextElementSibling } = target as HTMLElement;
    const neighbour = { ArrowLeft: previousElementSibling, ArrowRight: nextElementSibling }[key];
    if (neighbour instanceof HTMLElement) neighbour.focus();
  }
  return (
    <div class="tabs" role="tablist" aria-label={label} onKeyDown={onKeyDown}>
      {Object.entries(tabs).map(([id, title]) => (
        <button key={id} role="tab" aria-selected={id === selected} onClick={() => onSelect(id)}>
          {title}
        </button>
      ))}
    </div>
  );
}
