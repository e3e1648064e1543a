/** A seeded source of choices. */
export class Random {
  #state: number;

  constructor(seed: number) {
    this.#state = seed;
  }

  /** A whole number from `least` up to but not including `most`. */
  between(least: number, most: number) {
    this.#state = (Math.imul(this.#state, 1_664_525) + 1_013_904_223) >>> 0;
    return least + Math.floor((this.#state / 2 ** 32) * (most - least));
  }

  pick<T>(items: readonly T[]) {
    return items[this.between(0, items.length)];
  }

  /** The names without end, in shuffled rounds that hold each one as often as its weight. */
  *rounds<Name extends string>(weights: Record<Name, number>): Generator<Name, never> {
    for (;;) {
      const round = Object.entries<number>(weights).flatMap(([name, weight]) => Array<Name>(weight).fill(name as Name));
      while (round.length > 0) yield round.splice(this.between(0, round.length), 1)[0];
    }
  }
}
