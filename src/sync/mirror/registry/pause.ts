import { deferred, shareRuns, sleep } from '../../../async/index.ts';
import { AnnalsError } from '../../../errors/index.ts';
import type { Logger, Registry } from '../../../store/index.ts';
import type { ArchiveHoldUp } from '../../../store/internal.ts';
import { isEventKind, type MirroredKind } from '../model/kinds.ts';
import type { MirrorChange } from '../model/object-tracker.ts';
import type { Pipeline } from './pipeline.ts';

/** How full etcd is when each group pauses. Kubernetes Events are many and matter least, so they pause first. */
const PAUSE_AT = { events: 0.7, others: 0.8 };
/** A group resumes only this far below its limit, so that it does not pause again at once. */
const MARGIN = 0.05;
const LOOK_EVERY_MS = 2000;
/** A busy mirror also looks each time it has sent this share of `maxBytes`, which by default follows etcd's quota. */
const SHARE_BETWEEN_LOOKS = 1 / 8;
const [LEAST_BYTES_BETWEEN_LOOKS, MOST_BYTES_BETWEEN_LOOKS] = [64 * 1024, 16 * 2 ** 20];
/** Once the archive has caught up, the keeper gets this long to drop what was shipped before the mirror writes again. */
const TRIM_PATIENCE_MS = 15_000;

type Group = keyof typeof PAUSE_AT;

/** The mirror may not write a kind now. `reason` is what readers are told. */
export class PausedError extends AnnalsError {
  readonly reason: string;

  constructor(reason: string) {
    super('NO_SPACE', `Not everything was mirrored: ${reason}. \`annals status\` says what is wrong with the archive.`);
    this.reason = reason;
  }
}

function groupOf(kind: MirroredKind): Group {
  return isEventKind(kind) ? 'events' : 'others';
}

/**
 * Pauses the mirror while etcd fills with history that the archive lacks, so that the rest of the room is left to
 * services. A paused watcher closes its watch and keeps nothing, and later catches up as it does after any outage.
 */
export class MirrorPause {
  /** Called when a kind may have been paused or resumed. */
  onChange: () => void = () => {};
  readonly #registry: Registry;
  readonly #pipeline: Pipeline;
  readonly #logger: Logger | undefined;
  readonly #signal: AbortSignal;
  /** The groups that are paused, each with its reason. */
  readonly #reasons = new Map<Group, string>();
  #changed = deferred();
  /** The bytes that may be sent before the next look. */
  #allowance = 0;
  #lastHeldUp = -Infinity;

  constructor(registry: Registry, pipeline: Pipeline, logger: Logger | undefined, signal: AbortSignal) {
    this.#registry = registry;
    this.#pipeline = pipeline;
    this.#logger = logger;
    this.#signal = signal;
  }

  /** Why a kind is paused. Undefined if it is not. */
  reasonFor(kind: MirroredKind): string | undefined {
    return this.#reasons.get(groupOf(kind));
  }

  /** Call this before taking in more of a kind. It fails with a {@link PausedError} while the kind is paused. */
  async check(kind: MirroredKind): Promise<void> {
    if (this.#allowance <= 0) await this.#look();
    const reason = this.reasonFor(kind);
    if (reason !== undefined) throw new PausedError(reason);
  }

  /** Counts changes that are on their way to etcd. */
  count(changes: readonly MirrorChange[]): void {
    for (const { id, wanted } of changes) this.#allowance -= id.length + (wanted?.bytes ?? 0);
  }

  /** Resolves once a kind is in the given state. It rejects when {@link run} ends. */
  async until(kind: MirroredKind, state: 'paused' | 'running'): Promise<void> {
    while (this.#reasons.has(groupOf(kind)) !== (state === 'paused')) await this.#changed.promise;
  }

  /** Keeps looking until the signal aborts, since other writers fill etcd too. It never resolves. */
  async run(): Promise<never> {
    try {
      for (;;) {
        await sleep(LOOK_EVERY_MS, this.#signal);
        await this.#look();
      }
    } catch (error) {
      this.#changed.reject(error);
      throw error;
    }
  }

  readonly #look = shareRuns(async (): Promise<void> => {
    const { internals, journal } = this.#registry;
    const signal = this.#signal;
    const isSpent = this.#allowance <= 0;
    // etcd's figures do not show the changes that are still queued.
    if (isSpent) await this.#pipeline.submit({});
    let share = 0;
    try {
      const holdUp = await internals.archiveHoldUp({ signal });
      if (holdUp) this.#lastHeldUp = performance.now();
      if (holdUp || (this.#reasons.size > 0 && !(await this.#awaitsTrim()))) this.#decide(holdUp);
      if (isSpent) share = (await journal.retention({ signal })).maxBytes * SHARE_BETWEEN_LOOKS;
    } catch {
      // A failed look changes nothing. If etcd is away, the mirror's writes report that.
      signal.throwIfAborted();
    }
    if (isSpent) this.#allowance = Math.min(Math.max(share, LEAST_BYTES_BETWEEN_LOOKS), MOST_BYTES_BETWEEN_LOOKS);
  });

  async #awaitsTrim(): Promise<boolean> {
    if (performance.now() - this.#lastHeldUp > TRIM_PATIENCE_MS) return false;
    const { bytes, retention } = await this.#registry.journal.status({ signal: this.#signal });
    return bytes > retention.maxBytes;
  }

  #decide(holdUp: ArchiveHoldUp | undefined): void {
    const [before, wasPaused] = [this.#reasons.size, this.#reasons.has('others')];
    // Every reader is given the reason, so only the log names the location.
    const cause = 'etcd is nearly full of history that the archive lacks';
    for (const group of ['events', 'others'] as const) {
      const limit = PAUSE_AT[group] - (this.#reasons.has(group) ? MARGIN : 0);
      if (holdUp && holdUp.fullness >= limit) this.#reasons.set(group, `the mirror is paused, because ${cause}`);
      else this.#reasons.delete(group);
    }
    if (this.#reasons.size === before) return;
    if (this.#reasons.size > before) {
      const what = this.#reasons.has('others') ? 'The mirror is paused' : 'The mirror pauses any Kubernetes Events';
      const advice = 'It resumes by itself when there is room. `annals status` says what is wrong with the archive.';
      this.#logger?.warn({ location: holdUp?.location }, `${what}, because ${cause}. ${advice}`);
    } else this.#logger?.info({}, `etcd has room again, so the mirror resumes${wasPaused ? '' : ' any Events'}.`);
    this.onChange();
    this.#changed.resolve();
    this.#changed = deferred();
  }
}
