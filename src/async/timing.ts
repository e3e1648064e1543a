import { abortable, onAbort } from './abort.ts';

const LONGEST_TIMER = 2 ** 31 - 1;

/** Runs `action` after `ms`, which may be `Infinity`. Returns a function that cancels it. */
export function after(ms: number, action: () => void): () => void {
  if (ms === Infinity) return () => {};
  const timer = setTimeout(action, Math.max(0, Math.min(ms, LONGEST_TIMER)));
  return () => clearTimeout(timer);
}

/** Waits, or rejects with the signal's reason. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  let cancel: (() => void) | undefined;
  await abortable(new Promise<void>((resolve) => (cancel = after(ms, resolve))), signal).finally(cancel);
}

/** Waits `ms`, or less if `signal` aborts. Never rejects. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => {
      release();
      resolve();
    }, ms);
    const release = onAbort(signal, () => {
      clearTimeout(timer);
      resolve();
    });
  });
}

/**
 * The wait before retry number `attempt`, counted from 0. It doubles up to `most`, and is up to half less at random.
 */
export function backoff(attempt: number, first = 25, most = 1000): number {
  return Math.round(Math.min(most, first * 2 ** attempt) * (0.5 + Math.random() / 2));
}

/** The milliseconds that a `Retry-After` header asks for. The header holds either seconds or a date. */
export function parseRetryAfter(header: string | null | undefined): number | undefined {
  const ms = /^\d+$/.test(header ?? '') ? Number(header) * 1000 : Date.parse(header ?? '') - Date.now();
  return Number.isNaN(ms) ? undefined : Math.max(0, ms);
}

/** `250 ms` or `1.5 s`, for messages. */
export function formatWait(ms: number): string {
  return ms < 1000 ? `${Math.round(ms)} ms` : `${Number((ms / 1000).toFixed(1))} s`;
}
