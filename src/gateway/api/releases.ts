import { hasCode } from '../../errors/index.ts';
import { isChange } from '../../events/index.ts';
import type { Event, HistoryOptions, Registry } from '../../store/index.ts';
import { fieldAt } from '../../text/index.ts';
import type { Presenter } from '../access/presenter.ts';

const SETS = 'manifest/set';

/** A release as the activity gives it. */
interface ReleaseMark {
  release: string;
  time: string;
  rollbackTo?: number;
  setCreateRev?: number;
}

type Span = Pick<HistoryOptions, 'since' | 'until' | 'signal'>;

/**
 * Collects the releases that changes belong to. A set that is deleted and applied again counts from 1 again, so a
 * release is told from another of the same name by the deletions of its set.
 */
export class ReleaseMarks {
  readonly #registry: Registry;
  readonly #presenter: Presenter;
  readonly #span: Span;
  readonly #marks = new Map<string, ReleaseMark>();
  /** The revisions at which each set was deleted. */
  readonly #deletions = new Map<string, number[]>();
  /** What the sets' own records say about their releases. Undefined until the first release is met. */
  #details: Map<string, Omit<ReleaseMark, 'release' | 'time'>> | undefined;

  constructor(registry: Registry, presenter: Presenter, span: Span) {
    this.#registry = registry;
    this.#presenter = presenter;
    this.#span = span;
  }

  /** Oldest first. */
  get marks(): ReleaseMark[] {
    return [...this.#marks.values()].reverse();
  }

  /** Notes a change of a release. Changes must come newest first. */
  async add(release: string, { rev, time }: Pick<Event, 'rev' | 'time'>): Promise<void> {
    if (!this.#details) await this.#readSets();
    const id = this.#idOf(release, rev);
    this.#marks.set(id, { release, time, ...this.#details?.get(id) });
  }

  #idOf(release: string, rev: number): string {
    const deletions = this.#deletions.get(release.replace(/#\d+$/, '')) ?? [];
    return `${release} ${deletions.filter((deleted) => deleted >= rev).length}`;
  }

  async #readSets(): Promise<void> {
    this.#details = new Map();
    try {
      for await (const event of this.#registry.history(SETS, { ...this.#span, reverse: true })) {
        if (!isChange(event)) continue;
        if (event.type === 'delete') {
          this.#deletions.set(event.name, [...(this.#deletions.get(event.name) ?? []), event.rev]);
        } else if (event.release && this.#presenter.event(event)) {
          const rollbackTo = fieldAt(event.value, 'rollbackTo') as number | undefined;
          this.#details.set(this.#idOf(event.release, event.rev), { rollbackTo, setCreateRev: event.createRev });
        }
      }
    } catch (error) {
      // The count of changes ends where this read did, and reports the reason.
      if (!hasCode(error, 'ARCHIVE_UNAVAILABLE')) throw error;
    }
  }
}
