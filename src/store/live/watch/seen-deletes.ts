import type { StreamEvent } from '../../../events/index.ts';
import type { Revision } from '../../journal/format/revision.ts';
import type { JournalStore, JournalView } from '../../journal/read/journal-store.ts';

/** Each time this many more deletes are remembered, the journal is asked which of them may be forgotten. */
const ASK_EVERY = 1000;
/** This limit is reached only while nothing seals the journal. */
const MOST_REMEMBERED = 100_000;

/** What {@link SeenDeletes} needs of a revision. It holds none of the revision's values. */
export interface OutsideChanges {
  rev: number;
  /** For each changed path, the revision of its previous version. Undefined if a batch made this revision. */
  outside: ReadonlyMap<string, number | undefined> | undefined;
}

export function outsideChangesOf({ rev, own, changes }: Revision): OutsideChanges {
  return { rev, outside: own ? undefined : new Map(changes.map(({ path, previous }) => [path, previous?.rev])) };
}

/**
 * Remembers the unsealed expiries and outside deletes that one subscriber was given. If no keeper saw such a delete
 * before etcd was compacted, the journal infers it, perhaps at a later revision. The subscriber must not get it twice.
 */
export class SeenDeletes {
  readonly #journalStore: JournalStore;
  /** For each version that was deleted, the revision of the delete. The oldest comes first. */
  readonly #gone = new Map<string, number>();
  #count = 0;
  #answer: JournalView | undefined;

  constructor(journalStore: JournalStore) {
    this.#journalStore = journalStore;
  }

  /** Remembers a revision's deletes, and gives the events that the subscriber has not had yet. */
  unseen(events: readonly StreamEvent[], { rev, outside }: OutsideChanges): readonly StreamEvent[] {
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
    this.#journalStore.view().then(
      (view) => (this.#answer ??= view),
      () => {},
    );
  }

  /** Forgets sealed deletes. All that was inferred by the time of the journal's answer lies before that answer. */
  #forgetSealed(reached: number): void {
    if (!this.#answer || reached <= this.#answer.now.rev) return;
    for (const [version, rev] of this.#gone) if (rev <= this.#answer.sealed.rev) this.#gone.delete(version);
    this.#answer = undefined;
  }
}
