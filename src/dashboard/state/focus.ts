import type { RefObject } from 'preact';
import { useLayoutEffect } from 'preact/hooks';

const STEPS: Record<string, number> = {
  ArrowLeft: -1,
  ArrowUp: -1,
  ArrowRight: 1,
  ArrowDown: 1,
  Home: -Infinity,
  End: Infinity,
};

/** Makes a key handler for a group, in which the arrow keys, Home and End move among the elements that `selector` finds. */
export function arrowKeysAmong(selector: string): (event: KeyboardEvent) => void {
  return (event) => {
    const members = [...(event.currentTarget as HTMLElement).querySelectorAll<HTMLElement>(selector)];
    const [index, step] = [members.indexOf(event.target as HTMLElement), STEPS[event.key]];
    if (index === -1 || step === undefined || event.altKey || event.metaKey || event.ctrlKey) return;
    event.preventDefault();
    members[Math.max(0, Math.min(members.length - 1, index + step))]?.focus();
  };
}

/** Moves the focus to the table, or to the first of the changes, or else to the middle of the page. */
export function focusContent(): void {
  const main = document.querySelector('main');
  (main?.querySelector<HTMLElement>('[role=grid], .change-line, .lane-name') ?? main)?.focus();
}

/** When `element` goes away with the focus in it, the focus returns to where it was before, or else to the content. */
export function useFocusReturn(element: RefObject<HTMLElement | null>): void {
  useLayoutEffect(() => {
    const [opener, own] = [document.activeElement as HTMLElement | null, element.current];
    return () => {
      if (!own?.contains(document.activeElement) && document.activeElement !== document.body) return;
      // The rest of the page must be drawn first, because it may take the focus, or take the opener away.
      queueMicrotask(() => {
        if (document.activeElement === document.body) opener?.focus();
        if (document.activeElement === document.body) focusContent();
      });
    };
  }, []);
}
