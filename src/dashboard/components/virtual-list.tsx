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
  renderRow: (item: T, props: RowProps, index: number) => VNode;
  /** Called on a click, and on Enter or Space. */
  onChoose: (item: T) => void;
  /** Handles any other key. It may return the key of the item to move to. */
  onKey?: (key: string, item: T) => string | undefined;
}

/** A scrolling list that renders only the rows in sight. It is one tab stop, within which the arrow keys move. */
export function VirtualList<T>(props: Props<T>): VNode {
  const { role, label, items, keyOf, rowHeight, header, renderRow, onChoose, onKey } = props;
  const id = useId();
  const element = useRef<HTMLDivElement>(null);
  const { height } = useSize(element);
  const [scrollTop, setScrollTop] = useState(0);
  const [activeKey, setActiveKey] = useState<string>();
  const active = activeKey === undefined ? -1 : items.findIndex((item) => keyOf(item) === activeKey);
  const room = height - (header ? rowHeight : 0);

  useLayoutEffect(() => {
    const list = element.current as HTMLDivElement;
    const top = active * rowHeight;
    if (active >= 0) list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + rowHeight - room));
  }, [activeKey]);

  function onKeyDown(event: KeyboardEvent): void {
    if (event.target !== event.currentTarget || event.altKey || event.metaKey || event.ctrlKey) return;
    const page = Math.floor(room / rowHeight);
    const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -Infinity, End: Infinity };
    const item = items[active];
    if (event.key in moves) {
      const target = items[Math.max(0, Math.min(items.length - 1, active + moves[event.key as keyof typeof moves]))];
      if (target) setActiveKey(keyOf(target));
    } else if (item && (event.key === 'Enter' || event.key === ' ')) {
      onChoose(item);
    } else {
      if (item) setActiveKey(onKey?.(event.key, item) ?? activeKey);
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
      onScroll={({ currentTarget }) => setScrollTop(currentTarget.scrollTop)}
    >
      {header}
      <div class="rows" style={{ height: `${items.length * rowHeight}px` }}>
        {inSight.map((item, offset) => renderRow(item, rowProps(item, first + offset), first + offset))}
      </div>
    </div>
  );
}
