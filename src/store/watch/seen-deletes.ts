import type { StreamEvent } from '../events.ts';
import type { Log, LogView } from '../journal/log.ts';
import type { Revision } from '../journal/revision.ts';

/** After this many more, it asks the journal which it may forget. */
const ASK_EVERY = 1000;
/** Reached only while nothing seals. */
const MOST_REMEMBERED = 100_000;

/** What {@link SeenDeletes} needs of a revision. It holds none of the revision's values. */
export interface Noted {
  rev: number;
  /** Unless a batch made the revision: for each path that changed, the revision of the version before. */
  outside: ReadonlyMap<string, number | undefined> | undefined;
}

export function notedOf({ rev, own, changes }: Revision): Noted {
  return { rev, outside: own ? undefined : new Map(changes.map(({ path, previous }) => [path, previous?.rev])) };
}

/**
 * The unsealed expiries and outside deletes that one subscriber was given. If no keeper saw one before etcd was
 * compacted, the journal infers it, perhaps at a later revision, and the subscriber must not be given it again.
 */
export class SeenDeletes {
  readonly #log: Log;
  /** For each version that went, the revision in which it did. Oldest first. */
  readonly #gone = new Map<string, number>();
  #count = 0;
  #answer: LogView | undefined;

  constructor(log: Log) {
    this.#log = log;
  }

  /** Takes note of a revision's events, and gives those that are news. */
  news(events: readonly StreamEvent[], { rev, outside }: Noted): readonly StreamEvent[] {
    if (!outside || events.length === 0) return events;
    this.#forgetSealed(rev);
    return events.filter((event) => {
      if (event.type !== 'delete') return true;
      const version = `${outside.get(event.key)} ${event.key}`;
      if (event.inferred && this.#gone.has(version)) return false;
      this.#remember(version, rev);
      return true;
    });
  }

  #remember(version: string, rev: number): void {
    this.#gone.set(version, rev);
    if (this.#gone.size > MOST_REMEMBERED) this.#gone.delete(this.#gone.keys().next().value!);
    if (++this.#count % ASK_EVERY > 0) return;
    this.#log.view().then(
      (view) => (this.#answer ??= view),
      () => {},
    );
  }

  /** Whatever had been inferred when the journal answered lies before the revision of that answer. */
  #forgetSealed(reached: number): void {
    if (!this.#answer || reached <= this.#answer.now.rev) return;
    for (const [version, rev] of this.#gone) if (rev <= this.#answer.sealed.rev) this.#gone.delete(version);
    this.#answer = undefined;
  }
}
