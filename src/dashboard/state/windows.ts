// Over HTTP/1.1 all of a browser's windows share six connections to a host, and a stream holds one for good. So only
// the window that was used last holds streams. The others connect briefly, again and again, to catch up.

const POLL_INTERVAL_MS = 1500;

let wasUsedLast = false;

/** Starts to take turns with the other windows of this origin. */
export function takeTurnsWithOtherWindows(): void {
  const channel = new BroadcastChannel('annals.streams');
  channel.addEventListener('message', () => (wasUsedLast = false));
  function claim(): void {
    if (wasUsedLast || document.hidden) return;
    wasUsedLast = true;
    channel.postMessage('claimed');
  }
  for (const type of ['focus', 'pointerdown', 'keydown', 'visibilitychange']) addEventListener(type, claim, true);
  claim();
}

/** The milliseconds between two catch-ups of a view in this window. Undefined if the view may stay connected. */
export function pollInterval(): number | undefined {
  return wasUsedLast ? undefined : POLL_INTERVAL_MS;
}
