/** A failure is remembered this long at most, so that a server which is down is not asked for every request. */
const FAILURE_MS = 1000;
const MOST_ANSWERS = 10_000;

interface Asking<T> {
  answer: Promise<T>;
  askedAt: number;
  outcome?: 'answered' | 'failed';
}

/**
 * Remembers what another server answered. An answer is asked for again once it is `interval` milliseconds old. While
 * the next answer is on its way the last one still serves, but never past twice that age, and never after a failure.
 */
export class RecentAnswers<T> {
  readonly #interval: number;
  readonly #answers = new Map<string, { latest: Asking<T>; before: Asking<T> | undefined }>();

  constructor(interval: number) {
    this.#interval = interval;
  }

  get(key: string, ask: () => Promise<T>): Promise<T> {
    const ageOf = ({ askedAt }: Asking<T>): number => performance.now() - askedAt;
    let known = this.#answers.get(key);
    const lifetime = known?.latest.outcome === 'failed' ? Math.min(FAILURE_MS, this.#interval) : this.#interval;
    if (!known || (known.latest.outcome && ageOf(known.latest) >= lifetime)) {
      const latest: Asking<T> = { askedAt: performance.now(), answer: ask() };
      latest.answer.then(
        () => (latest.outcome = 'answered'),
        () => (latest.outcome = 'failed'),
      );
      known = { latest, before: known?.latest };
      this.#answers.delete(key);
      this.#answers.set(key, known);
      if (this.#answers.size > MOST_ANSWERS) this.#answers.delete(this.#answers.keys().next().value!);
    }
    const { latest, before } = known;
    if (latest.outcome) known.before = undefined;
    const stillServes = !latest.outcome && before?.outcome === 'answered' && ageOf(before) < 2 * this.#interval;
    return (stillServes ? before : latest).answer;
  }
}
