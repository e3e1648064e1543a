/** One input of {@link mergePages}, and how much of its current page has been taken. */
interface MergeInput<T> {
  pages: AsyncIterator<readonly T[]>;
  page: readonly T[];
  taken: number;
}

/** Merges sorted sequences, which come in pages, into one sorted sequence. It holds one page of each at a time. */
export async function* mergePages<T>(
  sources: readonly AsyncIterable<readonly T[]>[],
  compare: (a: T, b: T) => number,
): AsyncGenerator<T[]> {
  let inputs = sources.map((source): MergeInput<T> => ({ pages: source[Symbol.asyncIterator](), page: [], taken: 0 }));
  try {
    for (;;) {
      const hasMore = await Promise.all(inputs.map(refill));
      inputs = inputs.filter((_, index) => hasMore[index]);
      if (inputs.length === 0) return;
      // No later page can hold anything that sorts before the earliest of the current pages' ends.
      const end = inputs.map(({ page }) => page.at(-1)!).reduce((a, b) => (compare(a, b) <= 0 ? a : b));
      const merged: T[] = [];
      for (const input of inputs) {
        const { page } = input;
        while (input.taken < page.length && compare(page[input.taken]!, end) <= 0) merged.push(page[input.taken++]!);
      }
      yield inputs.length === 1 ? merged : merged.sort(compare);
    }
  } finally {
    for (const { pages } of inputs) pages.return?.().catch(() => {});
  }
}

/** Moves on to the next page that holds anything, if the current one is used up. False if there is none. */
async function refill<T>(input: MergeInput<T>): Promise<boolean> {
  while (input.taken === input.page.length) {
    const next = await input.pages.next();
    if (next.done) return false;
    [input.page, input.taken] = [next.value, 0];
  }
  return true;
}
