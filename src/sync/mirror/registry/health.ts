import type { Logger, Staleness } from '../../../store/index.ts';
import type { MirrorState } from '../../../store/read/freshness.ts';
import { provenanceOf } from '../model/kinds.ts';
import { notes } from '../notes.ts';
import type { MirrorProblem } from '../types.ts';
import type { Step } from './pipeline.ts';

const MOST_PROBLEMS_TOLD = 100;
const LONGEST_MESSAGE = 500;

/** Why something is not current, and since when. */
export type Trouble = Omit<Staleness, 'collection'>;

/** Keeps the notes from which readers learn what is current. A collection is while all that report on it are. */
export class Health {
  readonly #submit: (step: Step) => void;
  readonly #logger: Logger | undefined;
  /** For each collection, the reporters that find it stale. */
  readonly #troubles = new Map<string, Map<string, Trouble>>();
  readonly #said = new Map<string, MirrorState>();
  readonly #problems = new Map<string, MirrorProblem>();
  #problemsChanged = false;

  constructor(submit: (step: Step) => void, logger: Logger | undefined) {
    this.#submit = submit;
    this.#logger = logger;
  }

  get collections(): string[] {
    return [...this.#said.keys()];
  }

  get stale(): Staleness[] {
    return [...this.#said]
      .filter(([, { state }]) => state === 'stale')
      .map(([collection, { since, reason = '' }]) => ({ collection, since, reason }))
      .sort((a, b) => (a.collection < b.collection ? -1 : 1));
  }

  get problems(): MirrorProblem[] {
    const told: MirrorProblem[] = [];
    for (const problem of this.#problems.values()) if (told.push(problem) === MOST_PROBLEMS_TOLD) break;
    return told;
  }

  /** Says what one reporter finds of these collections. Readers learn it after all that was submitted before. */
  report(reporter: string, collections: readonly string[], trouble: Trouble | undefined): void {
    for (const collection of collections) {
      const troubles = this.#troubles.get(collection) ?? new Map<string, Trouble>();
      this.#troubles.set(collection, troubles);
      const since = troubles.get(reporter)?.since;
      // The latest to report gives the reason.
      troubles.delete(reporter);
      if (trouble) troubles.set(reporter, { reason: trouble.reason, since: since ?? trouble.since });
      this.#say(collection, [...troubles.values()]);
    }
  }

  /** Stops saying anything of a collection. */
  withdraw(collection: string): void {
    this.#troubles.delete(collection);
    this.#said.delete(collection);
    this.#submit({ notes: [[notes.state + collection, undefined]] });
  }

  /** Sets or clears the problem of one record. If it is `outdated`, its collection is stale. */
  setProblem(name: string, problem: MirrorProblem | undefined, outdated = false): void {
    const old = this.#problems.get(name);
    const message = problem?.message.slice(0, LONGEST_MESSAGE) ?? '';
    if (old?.key === problem?.key && (old?.message ?? '') === message) return;
    if (problem) {
      this.#problems.set(name, { key: problem.key, message });
      if (this.#problems.size <= MOST_PROBLEMS_TOLD)
        this.#logger?.warn({ key: problem.key }, `${problem.key}: ${message}`);
    } else this.#problems.delete(name);
    const { key } = (problem ?? old)!;
    const trouble = outdated ? { since: new Date().toISOString(), reason: `${key}: ${message}` } : undefined;
    this.report(`record ${name}`, [provenanceOf(key).collection], trouble);
    if (this.#problemsChanged) return;
    this.#problemsChanged = true;
    queueMicrotask(() => {
      this.#problemsChanged = false;
      this.#submit({ notes: [[notes.problems, this.problems]] });
    });
  }

  #say(collection: string, troubles: Trouble[]): void {
    const said = this.#said.get(collection);
    // Readers put a reason into a sentence of their own.
    const reason = troubles.at(-1)?.reason.replace(/\.$/, '');
    if (said && said.reason === reason) return;
    const since = troubles.reduce((first, { since }) => (since < first ? since : first), new Date().toISOString());
    const state: MirrorState = reason === undefined ? { state: 'synced', since } : { state: 'stale', since, reason };
    this.#said.set(collection, state);
    this.#submit({ notes: [[notes.state + collection, state]] });
  }
}
