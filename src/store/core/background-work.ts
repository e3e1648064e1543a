/** The long-lived work of one connection, which `close` waits for while it winds down. */
export class BackgroundWork {
  readonly #running = new Set<Promise<unknown>>();

  track<T>(work: Promise<T>): Promise<T> {
    const tracked: Promise<unknown> = work.catch(() => {}).then(() => this.#running.delete(tracked));
    this.#running.add(tracked);
    return work;
  }

  async finished(): Promise<void> {
    while (this.#running.size > 0) await Promise.all(this.#running);
  }
}
