import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { keepRunning, retry, sleep, Wakeup } from '../../src/async/index.ts';

beforeEach(() => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  // The random part of a wait is fixed, so that each wait has its full length.
  vi.spyOn(Math, 'random').mockReturnValue(1);
});

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

/** Runs every timer, and returns what `work` resolved to or the error that it threw. */
async function outcomeOf(work: Promise<unknown>): Promise<unknown> {
  const outcome = work.catch((error: unknown) => error);
  await vi.runAllTimersAsync();
  return outcome;
}

describe('retry', () => {
  const delays = [100, 300] as const;
  const always = (): boolean => true;
  const fail = (failures: number): Promise<never> => Promise.reject(new Error(`try ${failures + 1}`));

  test('doubles its wait up to the longest, and returns the first success', async () => {
    const starts: number[] = [];
    const work = async (failures: number): Promise<string> => {
      starts.push(performance.now());
      return failures < 4 ? fail(failures) : 'done';
    };
    expect(await outcomeOf(retry(work, { when: always, delays }))).toBe('done');
    expect(starts).toEqual([0, 100, 300, 600, 900]);
  });

  test('throws the first error that its rule refuses', async () => {
    const when = (_: unknown, failures: number): boolean => failures < 3;
    expect(await outcomeOf(retry(fail, { when, delays }))).toEqual(new Error('try 3'));
  });

  test('gives up at once if the next try would start after the deadline', async () => {
    expect(await outcomeOf(retry(fail, { when: always, delays, deadline: 599 }))).toEqual(new Error('try 3'));
    expect(performance.now()).toBe(300);
  });

  test("stops waiting when its signal aborts, and throws the signal's reason", async () => {
    const stop = new AbortController();
    setTimeout(() => stop.abort('stopped'), 150);
    expect(await outcomeOf(retry(fail, { when: always, delays, signal: stop.signal }))).toBe('stopped');
    expect(performance.now()).toBe(150);
  });
});

describe('keepRunning', () => {
  type Run = () => Promise<unknown>;
  const succeed: Run = async () => {};
  const fail: Run = () => Promise.reject(new Error('broken'));

  /** Makes these runs in turn, and then one more that aborts the loop and fails. */
  async function play(runs: Run[]): Promise<{ starts: number[]; reported: number }> {
    const stop = new AbortController();
    const starts: number[] = [];
    const onFailure = vi.fn();
    const work: Run = () => {
      const run = runs[starts.push(performance.now()) - 1];
      if (!run) stop.abort();
      return (run ?? fail)();
    };
    expect(await outcomeOf(keepRunning(work, { signal: stop.signal, onFailure, delays: [100, 1000] }))).toBeUndefined();
    return { starts, reported: onFailure.mock.calls.length };
  }

  test('waits longer after each failure in a row, and reports all but the one after the abort', async () => {
    expect(await play([fail, fail, succeed, fail])).toEqual({ starts: [0, 100, 300, 300, 400], reported: 3 });
  });

  test('goes back to the shortest wait after a run that lasted long', async () => {
    const failLate: Run = () => sleep(20_000).then(fail);
    expect((await play([fail, fail, failLate])).starts).toEqual([0, 100, 300, 20_400]);
  });

  test('ends with the error that onFailure throws', async () => {
    const onFailure = (): Promise<never> => Promise.reject(new Error('fatal'));
    const { signal } = new AbortController();
    expect(await outcomeOf(keepRunning(fail, { signal, onFailure }))).toEqual(new Error('fatal'));
  });

  test('ends in the middle of a wait when its signal aborts', async () => {
    const stop = new AbortController();
    setTimeout(() => stop.abort(), 50);
    const loop = keepRunning(fail, { signal: stop.signal, onFailure: () => {}, delays: [100, 1000] });
    expect([await outcomeOf(loop), performance.now()]).toEqual([undefined, 50]);
  });
});

describe('Wakeup', () => {
  test.for([1000, undefined])('ends a wait of %s ms when it is woken, and leaves no timer', async (ms) => {
    const wakeup = new Wakeup();
    setTimeout(() => wakeup.wake(), 500);
    expect([await outcomeOf(wakeup.wait(ms)), performance.now()]).toEqual([true, 500]);
  });

  test('forgets a wake that came before the wait', async () => {
    const wakeup = new Wakeup();
    wakeup.wake();
    expect([await outcomeOf(wakeup.wait(1000)), performance.now()]).toEqual([false, 1000]);
  });
});
