/** Clean-up steps that run once, the last added first. Node 20 has no AsyncDisposableStack. */
export class Teardown {
  readonly #steps: (() => unknown)[] = [];
  #done: Promise<void> | undefined;

  /** Runs `start`; if it fails, undoes what it had added to the teardown by then. */
  static async guarding<T>(start: (teardown: Teardown) => Promise<T>): Promise<T> {
    const teardown = new Teardown();
    try {
      return await start(teardown);
    } catch (error) {
      await teardown.run();
      throw error;
    }
  }

  add(step: () => unknown): void {
    this.#steps.unshift(step);
  }

  /** Runs every step, even after one fails, and then rejects with the first failure. */
  readonly run = (): Promise<void> => (this.#done ??= this.#runSteps());

  async #runSteps(): Promise<void> {
    const failures: unknown[] = [];
    for (const step of this.#steps) {
      try {
        await step();
      } catch (error) {
        failures.push(error);
      }
    }
    if (failures.length > 0) throw failures[0];
  }
}
