import type { RefObject } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';

/** Whether the tab is on show. A browser allows a host only six HTTP/1.1 connections, so hidden tabs hold none. */
export function useVisible(): boolean {
  const [visible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const update = (): void => setVisible(!document.hidden);
    document.addEventListener('visibilitychange', update);
    return () => document.removeEventListener('visibilitychange', update);
  }, []);
  return visible;
}

/** A number that rises at this interval while the tab is on show. */
export function useTick(intervalMs: number): number {
  const [tick, setTick] = useState(0);
  useEffect(() => {
    const advance = (): void => setTick((count) => (document.hidden ? count : count + 1));
    const timer = setInterval(advance, intervalMs);
    document.addEventListener('visibilitychange', advance);
    return () => {
      clearInterval(timer);
      document.removeEventListener('visibilitychange', advance);
    };
  }, [intervalMs]);
  return tick;
}

/** A text kept in the browser's storage, or only in memory where that is switched off. */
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

/** Calls `action` when `key` is pressed outside a text field. */
export function useShortcut(key: string, action: () => void): void {
  const latest = useRef(action);
  latest.current = action;
  useEffect(() => {
    const onKeyDown = (event: KeyboardEvent): void => {
      const typing = event.target instanceof Element && event.target.matches('input:not([type=range]), select');
      const modified = (event.ctrlKey || event.metaKey) && !event.getModifierState('AltGraph');
      if (event.key !== key || typing || modified) return;
      event.preventDefault();
      latest.current();
    };
    addEventListener('keydown', onKeyDown);
    return () => removeEventListener('keydown', onKeyDown);
  }, [key]);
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
