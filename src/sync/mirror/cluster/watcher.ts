import { abortable, backoff, sleep } from '../../../async/index.ts';
import { AnnalsError, hasCode } from '../../../errors/index.ts';
import { SHORTEST_WATCH, watchCutShort } from '../../../k8s/dynamic/list-watch.ts';
import { isTransient, retryAfterOf } from '../../../k8s/errors.ts';
import type { WatchEvent } from '../../../k8s/index.ts';
import type { Gap, Interval, Registry } from '../../../store/index.ts';
import { prunedBy } from '../../apply/attribution.ts';
import { isEventKind } from '../model/kinds.ts';
import type { ChangeOrigin, MirrorChange, ObjectTracker } from '../model/object-tracker.ts';
import { notes, type WatchPosition } from '../notes.ts';
import { type MirrorPause, PausedError } from '../registry/pause.ts';
import type { Pipeline, PipelineStep } from '../registry/pipeline.ts';
import type { WatchTarget } from '../targets.ts';
import { type ClusterReader, isClusterError } from './reader.ts';
import { LostContactError } from './served-kinds.ts';

/** The shortest watch that a server grants. If such a watch delivers no change, nothing is left to replay. */
const REPLAY_WATCH_MS = 1000;
const FIRST_DELAY_MS = 250;
/** The longest wait after a failure. This is also how often the mirror asks again for a forbidden or missing kind. */
const LONGEST_DELAY_MS = 8000;
/** With `once`, the mirror gives up on a kind after this many failures in a row, or about twenty seconds. */
const MOST_FAILURES_ONCE = 8;
/** The first sync stops waiting for a discovered kind after this many failures, or after one timeout. */
const MOST_FAILURES_DISCOVERED = 3;

/** Whether the first sync should still wait for a discovered kind that has failed so often. */
export function isWorthWaitingFor(error: AnnalsError, failures: number): boolean {
  return (
    failures < MOST_FAILURES_DISCOVERED &&
    error.code !== 'TIMEOUT' &&
    (isTransient(error) || hasCode(error, 'NOT_FOUND', 'HISTORY_GONE'))
  );
}

export interface ClusterWatcherOptions extends ClusterWatcherEvents {
  target: WatchTarget;
  /** The paths that a missed change would have affected: the target's records, and those that depend on them. */
  paths: string[];
  reader: ClusterReader;
  tracker: ObjectTracker;
  pipeline: Pipeline;
  pause: MirrorPause;
  registry: Registry;
  once: boolean;
  verifyInterval: number;
  signal: AbortSignal;
}

/** What a watcher asks of its supervisor, and tells it. */
export interface ClusterWatcherEvents {
  /** Rejects unless the server is still the cluster that the prefix is bound to. */
  confirmCluster(): Promise<void>;
  onObjects(count: number): void;
  /** Whether the target has been recorded up to the mirror's last outage. If not, its objects are only first seen. */
  isCovered(): boolean;
  /** Called with the name of each object that a watch reports. */
  onChanged(name: string): void;
  onSynced(): Promise<void>;
  /** `lasting` means that the failure is unlikely to end soon, so the first sync should not wait for this target. */
  onStale(reason: string, since: string, lasting: boolean): void;
  /** Called with a reason when the watcher pauses, and without one when it begins to catch up. */
  onPause(since: string, reason?: string): void;
}

function withOrigin(changes: MirrorChange[], origin: ChangeOrigin): MirrorChange[] {
  return changes.map((change) => Object.assign(change, origin));
}

/**
 * Lists and watches one target, passes its changes to the pipeline, and saves how far it has got.
 *
 * The watcher never assumes that the registry is correct. To resume, it lists the cluster as it was at the saved
 * position, repairs any record that differs, and then replays the changes since. If the cluster no longer has those
 * changes, it lists the present state instead. In both cases a change made during the outage gets the time at which it
 * is stored, so the watcher records a gap to tell readers that the outage was not as quiet as it looks.
 */
export class ClusterWatcher {
  readonly #options: ClusterWatcherOptions;
  #version: string | undefined;
  /** No change before this time has been missed. Undefined until the target has been mirrored once. */
  #completeUntil: string | undefined;
  /** When the last complete list began. */
  #listedAt: string | undefined;
  #mustList = true;
  /** True at the start and after a failure, until the watcher has caught up. */
  #isCatchingUp = true;
  #late: WatchPosition['late'];
  #failures = 0;
  /** The API version that the kind has moved to, until its records have been stored in that version. */
  #newVersion: string | undefined;
  /** Whether the server keeps a quiet watch's position fresh. For Events, and for many aggregated APIs, it does not. */
  #bookmarks: 'sent' | 'lacking' | 'unknown';

  constructor(options: ClusterWatcherOptions, saved: WatchPosition | undefined) {
    this.#options = options;
    this.#version = saved?.resourceVersion;
    this.#completeUntil = saved?.time;
    this.#late = saved?.late;
    this.#bookmarks = isEventKind(options.target.kind) ? 'lacking' : 'unknown';
  }

  /**
   * Keeps going through failures of the cluster until the signal aborts, or with `once`, until the target settles. It
   * also ends when the cluster stops serving a discovered kind, and then resolves to `gone`.
   */
  async run(): Promise<'gone' | undefined> {
    const { target, pause, once, signal } = this.#options;
    for (let isFirst = true; ; isFirst = false) {
      try {
        await pause.check(target.kind);
        // After a failure, another cluster may answer at the same address. Its list would delete every record.
        if (!isFirst) await this.#options.confirmCluster();
        const outcome = await this.#syncAndWatch();
        if (once || outcome) return outcome;
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof PausedError && !once) {
          await this.#waitOutPause(error.reason);
          continue;
        }
        if (!isClusterError(error)) throw error;
        if (this.#noteFailure(error) && once) return undefined;
        await sleep(Math.max(retryAfterOf(error), backoff(this.#failures++, FIRST_DELAY_MS, LONGEST_DELAY_MS)), signal);
      }
    }
  }

  /** Reports a failure, and returns whether it is likely to last. */
  #noteFailure(error: AnnalsError): boolean {
    const { target, once } = this.#options;
    const expired = error.code === 'HISTORY_GONE';
    if (expired && !this.#isCatchingUp && this.#bookmarks === 'unknown') this.#bookmarks = 'lacking';
    if (expired) this.#version = undefined;
    this.#isCatchingUp = true;
    // A kind that has left or moved to another API version is not found once. The next try finds out which it is.
    const mayHaveMoved = error.code === 'NOT_FOUND' && this.#failures === 0;
    // A proxy may also cut a long, quiet watch. So a discovered kind is stale only once a second try has failed.
    if (target.isDiscovered && this.#failures === 0 && !(error instanceof LostContactError)) return false;
    const lasting = target.isDiscovered
      ? !isWorthWaitingFor(error, this.#failures + 1)
      : !(expired || isTransient(error) || mayHaveMoved) || (once && this.#failures + 1 >= MOST_FAILURES_ONCE);
    this.#options.onStale(`${target.name}: ${error.message}`, this.#completeUntil ?? this.#now(), lasting);
    return lasting;
  }

  async #waitOutPause(reason: string): Promise<void> {
    const { target, pause, signal } = this.#options;
    const since = this.#completeUntil ?? this.#now();
    this.#isCatchingUp = true;
    this.#options.onPause(since, reason);
    await abortable(pause.until(target.kind, 'running'), signal);
    this.#options.onPause(since);
  }

  /** Catches up, and then watches until it is time to list the target again. */
  async #syncAndWatch(): Promise<'gone' | undefined> {
    const { target, reader, once, verifyInterval, signal } = this.#options;
    try {
      if (reader.isReplaced) throw new AnnalsError('NOT_FOUND', 'The cluster no longer serves this kind.');
      this.#followVersion();
      await this.#catchUp();
    } catch (error) {
      if (!(await reader.isGone(error))) throw error;
      await this.#removeAll();
      if (target.isDiscovered) return 'gone';
      if (!target.kind.optional) throw error;
      await this.#options.onSynced();
      if (!once) await sleep(LONGEST_DELAY_MS * 4, signal);
      return undefined;
    }
    await this.#options.onSynced();
    if (once) return undefined;
    const due = performance.now() + verifyInterval * (0.9 + Math.random() / 5);
    for (; performance.now() < due && !this.#followVersion() && !reader.isReplaced; this.#failures = 0)
      await this.#watchOnce();
    this.#mustList = true;
    return undefined;
  }

  /** Returns whether the kind has just moved to another API version. */
  #followVersion(): boolean {
    const version = this.#options.reader.followVersion();
    if (!version) return false;
    this.#options.tracker.forgetVersions();
    [this.#newVersion, this.#mustList] = [version, true];
    return true;
  }

  /** Resolves once the registry has the target's objects as they were at the time of the call, or later. */
  async #catchUp(): Promise<void> {
    const began = this.#now();
    if (this.#version === undefined) return this.#relist();
    const latest = Number(await this.#options.reader.currentVersion());
    // A cluster that is behind the position was restored from a backup. A watch on it would stay silent.
    if (!(latest >= Number(this.#version))) return this.#relist();
    if (this.#mustList) await this.#verify(this.#version);
    try {
      await this.#replay(latest);
    } catch (error) {
      if (!hasCode(error, 'HISTORY_GONE')) throw error;
      return this.#relist();
    }
    const reason = `the mirror was away, and recorded the changes to ${this.#options.target.name} afterwards`;
    await this.#caughtUp(began, this.#late && this.#gap(this.#missed(), reason));
  }

  /** Runs one watch request until the server ends it. */
  async #watchOnce(): Promise<void> {
    // The server would soon forget the position of a quiet kind. If this watch stays empty, it proves a later one.
    const latest = this.#bookmarks === 'lacking' ? await this.#options.reader.currentVersion() : undefined;
    const [began, from, started] = [this.#now(), this.#version, performance.now()];
    const { target, reader } = this.#options;
    try {
      for await (const event of target.isDiscovered && !latest ? reader.longWatch(from!) : reader.watch(from!)) {
        if (event.type === 'watching') continue;
        // A bookmark may have been delayed on the way, so it proves only that nothing before this watch was missed.
        if (event.type === 'bookmark') [this.#completeUntil, this.#bookmarks] = [began, 'sent'];
        await this.#handleEvent(event);
      }
    } finally {
      if (performance.now() - started >= LONGEST_DELAY_MS) this.#failures = 0;
    }
    if (performance.now() - started >= SHORTEST_WATCH) this.#completeUntil = began;
    else if (this.#version === from) throw watchCutShort();
    if (this.#version === from && Number(latest) > Number(from)) this.#version = latest;
    this.#postponePosition();
  }

  /** Deletes all of the target's records, because the cluster no longer serves the kind. */
  async #removeAll(): Promise<void> {
    const { tracker, pipeline } = this.#options;
    this.#version = undefined;
    tracker.beginList();
    const changes = withOrigin(tracker.endList(), { inferred: this.#missed() });
    const gap = changes.length > 0 || this.#late ? this.#gap(this.#missed()) : undefined;
    this.#completeUntil &&= this.#now();
    this.#late = undefined;
    await pipeline.submit({ changes, gap, ...this.#positionStep() });
  }

  async #verify(version: string): Promise<void> {
    // If this list differs from the last list plus its watch, changes were missed. A restore from backup does that.
    const from = this.#newVersion ? undefined : this.#listedAt;
    const missed = (): Interval | undefined => (from ? { from, to: this.#now() } : undefined);
    try {
      const { changed } = await this.#list(version, missed);
      if (changed) await this.#options.pipeline.submit({ gap: this.#gap(missed()) });
    } catch (error) {
      if (!hasCode(error, 'HISTORY_GONE', 'INVALID')) throw error;
      await this.#relist(version);
    }
  }

  /**
   * Lists the present state. The position of a quiet kind is often too old for a list but still good for a watch. So if
   * nothing differs, the watcher returns to `resumable`, and the replay shows any object that came and went.
   */
  async #relist(resumable?: string): Promise<void> {
    const { pipeline } = this.#options;
    const began = this.#now();
    // The records are about to become newer than the position, so the next leader must not replay from there.
    this.#version = undefined;
    if (this.#completeUntil) await pipeline.submit(this.#positionStep());
    const { version, changed } = await this.#list(undefined, () => this.#missed());
    if (resumable && !changed) return void (this.#version = resumable);
    this.#version = version;
    await this.#caughtUp(began, this.#gap(this.#missed()));
  }

  /** The gap is stored together with the position that ends it. */
  async #caughtUp(until: string, gap: Gap | undefined): Promise<void> {
    [this.#completeUntil, this.#isCatchingUp, this.#late] = [until, false, undefined];
    await this.#options.pipeline.submit({ gap, ...this.#positionStep() });
  }

  /** Lists the target and stores what differs. Records are deleted only once the list is complete. */
  async #list(
    at: string | undefined,
    missed: () => Interval | undefined,
  ): Promise<{ version: string; changed: boolean }> {
    const { target, reader, tracker, pipeline, pause } = this.#options;
    const result = { version: '', changed: false };
    const began = this.#now();
    let storing = Promise.resolve(false);
    const firstSeen = !this.#options.isCovered() || undefined;
    const reason = this.#newVersion && `read again as ${this.#newVersion}`;
    // Each page is prepared while the one before it is being stored.
    const store = async (changes: MirrorChange[]): Promise<void> => {
      const earlier = storing;
      const inferred = missed();
      pause.count(changes);
      storing = pipeline.submit({ changes: withOrigin(changes, { inferred, firstSeen, reason }) });
      if (await earlier) result.changed = true;
    };
    tracker.beginList();
    for await (const { items, resourceVersion } of reader.pages(at)) {
      await pause.check(target.kind);
      result.version = resourceVersion;
      this.#options.onObjects(items.length);
      await store(tracker.page(items));
    }
    await store(tracker.endList());
    if (await storing) result.changed = true;
    [this.#listedAt, this.#mustList, this.#newVersion] = [began, false, undefined];
    return result;
  }

  async #replay(latest: number): Promise<void> {
    for (let quiet = false; !quiet && Number(this.#version) < latest;) {
      const started = performance.now();
      quiet = true;
      for await (const event of this.#options.reader.watch(this.#version!, REPLAY_WATCH_MS)) {
        if (event.type === 'watching') continue;
        if (event.type !== 'bookmark') quiet = false;
        await this.#handleEvent(event);
        if (Number(this.#version) >= latest) return;
      }
      if (quiet && performance.now() - started < SHORTEST_WATCH) throw watchCutShort();
    }
  }

  async #handleEvent(event: Exclude<WatchEvent, { type: 'watching' }>): Promise<void> {
    const { target, tracker, pipeline, pause, registry } = this.#options;
    // This comes before the position moves, so an event that is turned away is replayed after the pause.
    await pause.check(target.kind);
    let changes: MirrorChange[] = [];
    const since = this.#isCatchingUp && this.#completeUntil ? Date.parse(this.#completeUntil) : undefined;
    const now = Math.ceil(registry.internals.clock.now());
    // Nobody asks who wrote an Event.
    const watched = isEventKind(target.kind) ? undefined : { isAdded: event.type === 'added', now, since };
    if (event.type === 'deleted') {
      const release = await prunedBy(registry, event.object);
      changes = withOrigin(tracker.remove(event.object, watched), { release });
    } else if (event.type !== 'bookmark') changes = tracker.update(event.object, watched);
    this.#version = event.resourceVersion;
    if (event.type !== 'bookmark') this.#options.onChanged(event.object.metadata.name);
    if (changes.length === 0) return this.#postponePosition();
    if (this.#isCatchingUp) this.#late = true;
    pause.count(changes);
    await pipeline.offer({ changes, ...this.#positionStep() });
  }

  #postponePosition(): void {
    for (const [name, position] of this.#positionStep().notes ?? []) this.#options.pipeline.postpone(name, position);
  }

  #positionStep(): PipelineStep {
    const time = this.#completeUntil;
    const position = time && ({ resourceVersion: this.#version, time, late: this.#late } satisfies WatchPosition);
    return position ? { notes: [[notes.position + this.#options.target.name, position]] } : {};
  }

  #now(): string {
    return this.#options.registry.internals.clock.iso();
  }

  #missed(): Interval | undefined {
    return this.#completeUntil ? { from: this.#completeUntil, to: this.#now() } : undefined;
  }

  #gap(
    interval: Interval | undefined,
    reason = `the cluster no longer had the changes to ${this.#options.target.name}`,
  ): Gap | undefined {
    return interval && { paths: this.#options.paths, ...interval, reason };
  }
}
