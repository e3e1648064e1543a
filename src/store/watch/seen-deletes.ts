import type { StreamEvent } from '../events.ts';
import type { Revision } from '../journal/revision.ts';

const MOST_REMEMBERED = 1000;

/**
 * The latest expiries and outside deletes that one subscriber was given. If no keeper saw one before etcd was compacted,
 * the journal infers it, perhaps at a later revision, and the subscriber must not be given it again.
 */
export class SeenDeletes {
  /** By path: the revision of the version that went. */
  readonly #versions = new Map<string, number>();

  /** Takes note of a revision's events, and gives those that are news. */
  news(events: readonly StreamEvent[], { own, changes }: Revision): readonly StreamEvent[] {
    if (own || events.length === 0) return events;
    const gone = new Map(changes.map(({ path, previous }) => [path, previous?.rev]));
    return events.filter((event) => {
      if (event.type !== 'delete') return true;
      const version = gone.get(event.key) ?? 0;
      if (event.inferred && this.#versions.get(event.key) === version) return false;
      this.#versions.delete(event.key);
      this.#versions.set(event.key, version);
      if (this.#versions.size > MOST_REMEMBERED) this.#versions.delete(this.#versions.keys().next().value!);
      return true;
    });
  }
}
