import type { Event } from '../../events/index.ts';
import { textAt } from '../../kinds/index.ts';
import { shownReason } from './changes.ts';
import { addTo, emptyTally, type Tally } from './tally.ts';
import type { NotifiedChange } from './types.ts';

/** A release that has not been told yet. Times are in milliseconds. */
export interface Release {
  /** As `SET#NUMBER`. */
  name: string;
  /** The revision at which it was first seen, and when it was last heard of. */
  rev: number;
  last: number;
  /** What its set's record says: `applying`, `applied` or `failed`. Undefined if that record was not seen. */
  status?: string;
  /** Who applied it: the actor, and the name under which the cluster knew them. */
  actor?: string | undefined;
  user?: string | undefined;
  reason?: string | undefined;
  changes: Tally;
}

/** A release whose process was killed stays `applying`. It is told after this long without news. */
const PATIENCE_MS = 600_000;
/** The mirror reports a release's last changes after the release has ended. They are awaited for this many waits. */
const TRAILING_WAITS = 3;
/** With more releases than this under way, the oldest is told early. */
const MOST_OPEN = 5;

/** Gathers the changes of each release until it has ended, however long it waits for its objects in between. */
export class ReleaseTracker {
  readonly #open: Map<string, Release>;
  readonly #wait: number;

  constructor(open: Map<string, Release>, wait: number) {
    this.#open = open;
    this.#wait = wait;
  }

  get nextDue(): number {
    const releases = [...this.#open.values()];
    return Math.min(...releases.map((release) => this.#dueOf(release, releases)));
  }

  /** Whether a release that is under way was applied by this actor or user. */
  isBy(name: string | undefined, author: string): boolean {
    const { actor, user } = this.#open.get(name ?? '') ?? {};
    return author === actor || author === user;
  }

  /** Takes in a write to a set's record. */
  addStatus({ release: name, rev, value, actor, reason }: Event, now: number): void {
    const status = textAt(value, 'status');
    if (name === undefined || status === '') return;
    Object.assign(this.#touch(name, rev, now), {
      status,
      actor,
      user: textAt(value, 'user') || undefined,
      reason: reason && shownReason(reason),
    });
  }

  addChange(name: string, change: NotifiedChange, now: number): void {
    addTo(this.#touch(name, change.rev, now).changes, change);
  }

  /** The releases that are due by `now`. */
  take(now: number): Release[] {
    const releases = [...this.#open.values()];
    const due = releases.filter((release) => this.#dueOf(release, releases) <= now);
    for (const { name } of due) this.#open.delete(name);
    return due;
  }

  #touch(name: string, rev: number, now: number): Release {
    const release = this.#open.get(name) ?? { name, rev, last: now, changes: emptyTally() };
    this.#open.set(name, Object.assign(release, { last: now }));
    return release;
  }

  #dueOf(release: Release, all: readonly Release[]): number {
    if (all.indexOf(release) < all.length - MOST_OPEN) return release.last;
    return release.last + (release.status === 'applying' ? PATIENCE_MS : TRAILING_WAITS * this.#wait);
  }
}
