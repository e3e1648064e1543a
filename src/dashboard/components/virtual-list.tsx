import type { ComponentChildren, VNode } from 'preact';
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { useSize } from '../state/browser.ts';

const OVERSCAN = 8;

/** The attributes that a row's element must have. */
export interface RowProps {
  id: string;
  class: string;
  style: { top: string; height: string };
  onClick: () => void;
}

interface Props<T> {
  role: 'tree' | 'grid';
  label: string;
  items: readonly T[];
  keyOf: (item: T) => string;
  rowHeight: number;
  /** A row of the same height that stays at the top. */
  header?: ComponentChildren;
  /** Shown in place of the rows when there are none. The list stays, so that it does not lose the focus. */
  empty?: ComponentChildren;
  /** When this changes, the list is about something else, and starts from its top again. */
  subject?: string;
  /** The key of an item to bring into sight, once it is there. */
  reveal?: string;
  renderRow: (item: T, props: RowProps, index: number) => VNode;
  /** Called on a click, and on Enter or Space. */
  onChoose: (item: T) => void;
  /** Handles any other key. It may return the key of the item to move to. */
  onKey?: (key: string, item: T) => string | undefined;
}

/** A scrolling list that renders only the rows in sight. It is one tab stop, within which the arrow keys move. */
export function VirtualList<T>(props: Props<T>): VNode {
  const { role, label, items, keyOf, rowHeight, header, empty, subject, reveal, renderRow, onChoose, onKey } = props;
  const id = useId();
  const element = useRef<HTMLDivElement>(null);
  const { height } = useSize(element);
  const [scrollTop, setScrollTop] = useState(0);
  const [activeKey, setActiveKey] = useState<string>();
  const indexOf = (key: string | undefined): number =>
    key === undefined ? -1 : items.findIndex((item) => keyOf(item) === key);
  const found = indexOf(activeKey);
  // When the active item goes away, the item that takes its place becomes the active one.
  const place = useRef(-1);
  if (found >= 0 || activeKey === undefined) place.current = found;
  const active = Math.min(place.current, items.length - 1);
  const room = height - (header ? rowHeight : 0);

  /** Makes an item the active one, and scrolls until it is `margin` pixels within sight. */
  function moveTo(index: number, margin = 0): void {
    const [list, item, top] = [element.current as HTMLDivElement, items[index], index * rowHeight];
    if (!item) return;
    setActiveKey(keyOf(item));
    const [least, most] = [top + rowHeight - room, top];
    if (list.scrollTop < least) list.scrollTop = least + margin;
    else if (list.scrollTop > most) list.scrollTop = most - margin;
  }

  useLayoutEffect(() => {
    if (found === -1 && items[active]) setActiveKey(keyOf(items[active]));
  }, [found, active]);
  useLayoutEffect(() => {
    (element.current as HTMLDivElement).scrollTop = 0;
    setActiveKey(undefined);
  }, [subject]);
  const revealed = useRef<string | undefined>(undefined);
  useLayoutEffect(() => {
    const index = revealed.current === reveal || room <= 0 ? -1 : indexOf(reveal);
    if (index >= 0 || reveal === undefined) revealed.current = reveal;
    moveTo(index, room / 2);
  }, [reveal, items, room > 0]);

  function onKeyDown(event: KeyboardEvent): void {
    if (event.target !== event.currentTarget || event.altKey || event.metaKey || event.ctrlKey) return;
    const page = Math.floor(room / rowHeight);
    const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -Infinity, End: Infinity };
    const item = items[active];
    if (event.key in moves) {
      moveTo(Math.max(0, Math.min(items.length - 1, active + moves[event.key as keyof typeof moves])));
    } else if (item && (event.key === 'Enter' || event.key === ' ')) {
      onChoose(item);
    } else {
      if (item) moveTo(indexOf(onKey?.(event.key, item)));
      return;
    }
    event.preventDefault();
  }

  function rowProps(item: T, index: number): RowProps {
    return {
      id: `${id}-${index}`,
      class: index === active ? 'row active' : 'row',
      style: { top: `${index * rowHeight}px`, height: `${rowHeight}px` },
      onClick: () => {
        setActiveKey(keyOf(item));
        onChoose(item);
      },
    };
  }

  const first = Math.max(0, Math.floor(Math.min(scrollTop, items.length * rowHeight - room) / rowHeight) - OVERSCAN);
  const inSight = items.slice(first, first + Math.ceil(height / rowHeight) + 2 * OVERSCAN);
  return (
    <div
      ref={element}
      class="list"
      role={role}
      aria-label={label}
      aria-rowcount={role === 'grid' ? items.length + 1 : undefined}
      aria-activedescendant={active >= 0 ? `${id}-${active}` : undefined}
      tabIndex={0}
      onKeyDown={onKeyDown}
      onFocus={({ relatedTarget }) => active === -1 && relatedTarget instanceof HTMLInputElement && moveTo(0)}
      onScroll={({ currentTarget }) => setScrollTop(currentTarget.scrollTop)}
    >
      {items.length > 0 ? header : empty}
      <div class="rows" style={{ height: `${items.length * rowHeight}px` }}>
        {inSight.map((item, offset) => renderRow(item, rowProps(item, first + offset), first + offset))}
      </div>
    </div>
  );
}
