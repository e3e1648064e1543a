import { AnnalsError, hasCode } from '../../../errors/index.ts';
import type { WatchEvent } from '../../../k8s/index.ts';
import type { Gap, Interval, Registry } from '../../../store/index.ts';
import { isStamped, prunedBy } from '../../apply/attribution.ts';
import type { Attribution, Change, Reflection } from '../model/reflection.ts';
import { notes, type Position } from '../notes.ts';
import type { Pipeline, Step } from '../registry/pipeline.ts';
import type { Source } from '../scope.ts';
import type { Reader } from './reader.ts';

/** The shortest watch that a server grants. One that ends with nothing to tell shows that nothing is left to replay. */
const REPLAY_WATCH_MS = 1000;

/** What a feed works with. */
export interface FeedParts {
  source: Source;
  /** Where a change that it missed would have shown: in its own records, and in those that depend on them. */
  paths: string[];
  reader: Reader;
  reflection: Reflection;
  pipeline: Pipeline;
  registry: Registry;
  onObjects(count: number): void;
}

function attributed(changes: Change[], attribution: Attribution): Change[] {
  return changes.map((change) => ({ ...change, ...attribution }));
}

/**
 * Carries one source's objects to the pipeline, and keeps its position.
 *
 * The registry is never taken for the truth. To resume, a feed lists the cluster as it was at the saved position, which
 * mends whatever differs, and replays the changes since. Only when those are gone does it compare with the present.
 * Either way, what changed during an outage is dated when it is stored, so a gap says that the time between looks
 * quieter than it was.
 */
export class Feed {
  readonly #parts: FeedParts;
  #version: string | undefined;
  /** Undefined until the source has been mirrored once: before that, nothing can have been missed. */
  #completeUntil: string | undefined;
  /** When the last complete list began. */
  #listedAt: string | undefined;
  #mustList = true;
  /** Nobody has been watching: so it is at the start and after a failure, until the feed has caught up. */
  #away = true;
  #late: Position['late'];

  constructor(parts: FeedParts, saved: Position | undefined) {
    this.#parts = parts;
    this.#version = saved?.resourceVersion;
    this.#completeUntil = saved?.time;
    this.#late = saved?.late;
  }

  /** The time before which no change has been missed. */
  get completeUntil(): string | undefined {
    return this.#completeUntil;
  }

  /** Makes the next {@link catchUp} list the source again. */
  distrust(): void {
    this.#mustList = true;
  }

  /** After a failure. Whatever the next {@link catchUp} replays comes late. */
  interrupt(): void {
    this.#away = true;
  }

  /** Gives up the position, as the cluster cannot continue from it. */
  losePosition(): void {
    this.#version = undefined;
  }

  /** Resolves once the registry holds the source as it was at the call, or later. */
  async catchUp(): Promise<void> {
    const began = this.#now();
    if (this.#version === undefined) return this.#relist();
    const target = Number(await this.#parts.reader.currentVersion());
    // A cluster that is behind the position was restored from a backup. A watch would just stay silent.
    if (!(target >= Number(this.#version))) return this.#relist();
    if (this.#mustList) await this.#verify(this.#version);
    try {
      await this.#replay(target);
    } catch (error) {
      if (!hasCode(error, 'HISTORY_GONE')) throw error;
      return this.#relist();
    }
    const reason = `the mirror was away, and recorded the changes to ${this.#parts.source.name} afterwards`;
    await this.#caughtUp(began, this.#late && this.#gap(this.#missed(), reason));
  }

  /** Follows one watch to its end. */
  async follow(): Promise<void> {
    const [began, from, started] = [this.#now(), this.#version, performance.now()];
    for await (const event of this.#parts.reader.watch(from!)) {
      if (event.type === 'watching') continue;
      // An event may have been on its way for long, but it was sent after this watch began.
      if (event.type === 'bookmark') this.#completeUntil = began;
      await this.#take(event);
    }
    if (performance.now() - started >= REPLAY_WATCH_MS * 0.9) this.#completeUntil = began;
    else if (this.#version === from) throw cutShort();
    await this.#parts.pipeline.offer(this.#saving());
  }

  /** The cluster no longer serves the kind, so it has no objects. */
  async empty(): Promise<void> {
    const { reflection, pipeline } = this.#parts;
    this.losePosition();
    reflection.beginList();
    const changes = attributed(reflection.endList(), { inferred: this.#missed() });
    const gap = changes.length > 0 || this.#late ? this.#gap(this.#missed()) : undefined;
    this.#completeUntil &&= this.#now();
    this.#late = undefined;
    await pipeline.submit({ changes, gap, ...this.#saving() });
  }

  async #verify(version: string): Promise<void> {
    // What differs from an earlier list and its watch was missed, as when the cluster is restored from a backup.
    const from = this.#listedAt;
    const missed = (): Interval | undefined => (from ? { from, to: this.#now() } : undefined);
    try {
      const { changed } = await this.#list(version, missed);
      if (changed) await this.#parts.pipeline.submit({ gap: this.#gap(missed()) });
    } catch (error) {
      if (!hasCode(error, 'HISTORY_GONE', 'INVALID')) throw error;
      await this.#relist(version);
    }
  }

  /**
   * Compares with the present. The position of a quiet kind is often too old to list at, yet good to watch from: if
   * nothing differs, the feed goes back to `resumable`, and the replay shows whether anything came and went.
   */
  async #relist(resumable?: string): Promise<void> {
    const { pipeline } = this.#parts;
    const began = this.#now();
    // From here on the records are newer than the position, so a successor must not replay from it.
    this.losePosition();
    if (this.#completeUntil) await pipeline.submit(this.#saving());
    const { version, changed } = await this.#list(undefined, () => this.#missed());
    if (resumable && !changed) return void (this.#version = resumable);
    this.#version = version;
    await this.#caughtUp(began, this.#gap(this.#missed()));
  }

  /** The gap is stored together with the position that ends it. */
  async #caughtUp(until: string, gap: Gap | undefined): Promise<void> {
    [this.#completeUntil, this.#away, this.#late] = [until, false, undefined];
    await this.#parts.pipeline.submit({ gap, ...this.#saving() });
  }

  /** Deletes nothing unless the list is complete. */
  async #list(
    at: string | undefined,
    missed: () => Interval | undefined,
  ): Promise<{ version: string; changed: boolean }> {
    const { reader, reflection, pipeline } = this.#parts;
    const result = { version: '', changed: false };
    const began = this.#now();
    let storing = Promise.resolve(false);
    // Each page is prepared while the one before it is being stored.
    const store = async (changes: Change[]): Promise<void> => {
      const earlier = storing;
      const inferred = missed();
      storing = pipeline.submit({ changes: inferred ? attributed(changes, { inferred }) : changes });
      if (await earlier) result.changed = true;
    };
    reflection.beginList();
    for await (const { items, resourceVersion } of reader.pages(at)) {
      result.version = resourceVersion;
      this.#parts.onObjects(items.length);
      // Emptying the page lets its objects die young, rather than outlast the wait.
      await store(reflection.page(items.splice(0)));
    }
    await store(reflection.endList());
    if (await storing) result.changed = true;
    [this.#listedAt, this.#mustList] = [began, false];
    return result;
  }

  async #replay(target: number): Promise<void> {
    for (let quiet = false; !quiet && Number(this.#version) < target;) {
      const started = performance.now();
      quiet = true;
      for await (const event of this.#parts.reader.watch(this.#version!, REPLAY_WATCH_MS)) {
        if (event.type === 'watching') continue;
        if (event.type !== 'bookmark') quiet = false;
        await this.#take(event);
        if (Number(this.#version) >= target) return;
      }
      if (quiet && performance.now() - started < REPLAY_WATCH_MS * 0.9) throw cutShort();
    }
  }

  async #take(event: Exclude<WatchEvent, { type: 'watching' }>): Promise<void> {
    const { reflection, pipeline, registry } = this.#parts;
    let changes: Change[] = [];
    if (event.type === 'deleted') {
      const release = isStamped(event.object) ? await prunedBy(registry, event.object) : undefined;
      changes = attributed(reflection.remove(event.object), { release });
    } else if (event.type !== 'bookmark') changes = reflection.update(event.object);
    this.#version = event.resourceVersion;
    if (this.#away && changes.length > 0) this.#late = true;
    await pipeline.offer({ changes, ...this.#saving() });
  }

  #saving(): Step {
    const time = this.#completeUntil;
    const position: Position | undefined = time
      ? { resourceVersion: this.#version, time, late: this.#late }
      : undefined;
    return position ? { notes: [[notes.position + this.#parts.source.name, position]] } : {};
  }

  #now(): string {
    return this.#parts.registry.engine.context.clock.iso();
  }

  #missed(): Interval | undefined {
    return this.#completeUntil ? { from: this.#completeUntil, to: this.#now() } : undefined;
  }

  #gap(
    interval: Interval | undefined,
    reason = `the cluster no longer had the changes to ${this.#parts.source.name}`,
  ): Gap | undefined {
    return interval && { paths: this.#parts.paths, ...interval, reason };
  }
}

function cutShort(): AnnalsError {
  return new AnnalsError('UNAVAILABLE', 'The Kubernetes API server ended the watch as soon as it began.');
}
