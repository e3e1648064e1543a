import type { RefObject } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';

/** Listens to an event while the component is mounted. The listener of the latest render is the one that is called. */
export function useListener<E extends Event>(target: EventTarget, type: string, listener: (event: E) => void): void {
  const latest = useRef(listener);
  latest.current = listener;
  useEffect(() => {
    const call = (event: Event): void => latest.current(event as E);
    target.addEventListener(type, call);
    return () => target.removeEventListener(type, call);
  }, [target, type]);
}

/** Whether the tab is visible. A browser allows a host only six HTTP/1.1 connections, so hidden tabs hold none. */
export function useVisible(): boolean {
  const [visible, setVisible] = useState(!document.hidden);
  useListener(document, 'visibilitychange', () => setVisible(!document.hidden));
  return visible;
}

/** A number that rises at this interval while the tab is visible. */
export function useTick(intervalMs: number): number {
  const [tick, setTick] = useState(0);
  const advance = (): void => setTick((count) => (document.hidden ? count : count + 1));
  useListener(document, 'visibilitychange', advance);
  useEffect(() => {
    const timer = setInterval(advance, intervalMs);
    return () => clearInterval(timer);
  }, [intervalMs]);
  return tick;
}

/** A text kept in the browser's storage, or only in memory if storage is switched off. */
export function useStored(
  storage: 'localStorage' | 'sessionStorage',
  name: string,
): [string | undefined, (value: string | undefined) => void] {
  const attempt = <T>(use: (store: Storage) => T): T | undefined => {
    try {
      return use(window[storage]);
    } catch {
      return undefined;
    }
  };
  const [value, setValue] = useState(() => attempt((store) => store.getItem(name)) ?? undefined);
  const save = (next: string | undefined): void => {
    attempt((store) => (next === undefined ? store.removeItem(name) : store.setItem(name, next)));
    setValue(next);
  };
  return [value, save];
}

/** Widths in pixels that the user has chosen, by name, which the browser remembers. */
export function useWidths(
  group: string,
): [Partial<Record<string, number>>, (widths: Record<string, number | undefined>) => void] {
  const [stored, store] = useStored('localStorage', `annals.widths ${group}`);
  const pairs = [...new URLSearchParams(stored)].map(([name, width]) => [name, Number(width)] as const);
  const widths = Object.fromEntries(pairs.filter(([, width]) => width > 0));
  function change(changes: Record<string, number | undefined>): void {
    const chosen = Object.entries({ ...widths, ...changes }).filter(([, width]) => width !== undefined);
    store(new URLSearchParams(chosen.map(([name, width]) => [name, String(width)])).toString());
  }
  return [widths, change];
}

/** Calls `action` when `key` is pressed outside a text field. */
export function useShortcut(key: string, action: () => void): void {
  useListener(window, 'keydown', (event: KeyboardEvent) => {
    const typing =
      event.target instanceof Element && event.target.matches('input:not([type=range], [type=checkbox]), select');
    const modified = (event.ctrlKey || event.metaKey) && !event.getModifierState('AltGraph');
    if (event.key !== key || typing || modified) return;
    event.preventDefault();
    action();
  });
}

/** An element's size, kept current. */
export function useSize(element: RefObject<HTMLElement | null>): { width: number; height: number } {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const target = element.current as HTMLElement;
    const observer = new ResizeObserver(() => setSize({ width: target.clientWidth, height: target.clientHeight }));
    observer.observe(target);
    return () => observer.disconnect();
  }, []);
  return size;
}
