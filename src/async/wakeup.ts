import { after } from './timing.ts';

/** Lets one waiter sleep until it is woken, or until some time has passed. A wake with no waiter does nothing. */
export class Wakeup {
  wake: () => void = () => {};

  /** Resolves to true if it was woken, and to false if `ms` passed first. */
  wait(ms = Infinity): Promise<boolean> {
    return new Promise((resolve) => {
      const cancel = after(ms, () => resolve(false));
      this.wake = () => {
        cancel();
        resolve(true);
      };
    });
  }
}
