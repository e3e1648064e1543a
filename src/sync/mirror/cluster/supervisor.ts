import { abortable, deferred, type Deferred, retry } from '../../../async/index.ts';
import { type RestMapping, UnknownResourceError } from '../../../k8s/index.ts';
import { mirroredKindOf, resourceNameOf } from '../model/kinds.ts';
import { type MirrorModel, ObjectTracker } from '../model/object-tracker.ts';
import { pathInNamespace, pathOf } from '../model/paths.ts';
import { notes, type WatchPosition } from '../notes.ts';
import type { MirrorPause } from '../registry/pause.ts';
import type { Pipeline } from '../registry/pipeline.ts';
import type { StatusReporter } from '../registry/status-reporter.ts';
import { findMapping, targetsOfKind, type WatchTarget } from '../scope.ts';
import type { MirrorSetup } from '../types.ts';
import { ClusterReader, isClusterError } from './reader.ts';
import { ClusterWatcher, type ClusterWatcherOptions, LONGEST_DELAY_MS } from './watcher.ts';

const HOUR_MS = 3_600_000;
const CATCHING_UP = 'the mirror is catching up';

/** What all the watchers of one leader share. */
export interface SupervisorOptions extends MirrorSetup {
  model: MirrorModel;
  pipeline: Pipeline;
  status: StatusReporter;
  pause: MirrorPause;
  /** The saved positions, by the names of their notes. */
  positions: ReadonlyMap<string, WatchPosition>;
  /** True if the last label selector left out records that may now be in scope again. Those are out of date. */
  mayReadmit: boolean;
  /** For each collection that was stale when this leader took over, the time since which it was stale. */
  staleSince: ReadonlyMap<string, string>;
  confirmCluster(): Promise<void>;
  /** Called when the cluster begins to serve a kind that was missing. */
  onServed(kindName: string, mapping: RestMapping): void;
  /** The number of records written so far. */
  changes(): number;
}

interface Running {
  target: WatchTarget;
  tracker: ObjectTracker;
  /** Resolves when the target has first caught up, or has failed in a way that is unlikely to end soon. */
  settled: Deferred<void>;
}

/** Runs a watcher for each target, starts each after those that it depends on, and reports which are stale. */
export class WatchSupervisor {
  /** Objects listed so far. */
  objects = 0;
  readonly #shared: SupervisorOptions;
  readonly #running = new Map<string, Running>();
  readonly #pending = new Set<WatchTarget>();
  readonly #awaited: string[] = [];

  constructor(shared: SupervisorOptions) {
    this.#shared = shared;
    shared.pause.onChange = () => this.#reportPauses();
  }

  /** Resolves when every target has settled. Unless the mirror runs only once, a paused target is not waited for. */
  get settled(): Promise<unknown> {
    const { options, pause } = this.#shared;
    const all = [...this.#running.values()].map(({ target, settled }) =>
      options.once ? settled.promise : Promise.race([settled.promise, pause.until(target.kind, 'paused')]),
    );
    return abortable(Promise.all(all), this.#shared.signal);
  }

  /** Adds a target. Its collections are reported as stale until it has caught up. */
  add(target: WatchTarget, tracker: ObjectTracker): Running {
    const { registry, status, staleSince } = this.#shared;
    const { name, namespace } = target;
    const running = { target, tracker, settled: deferred() };
    this.#running.set(name, running);
    this.#pending.add(target);
    for (const collection of target.kind.collections) {
      const since = staleSince.get(collection) ?? registry.internals.clock.iso();
      status.report(name, [collection], { since, reason: CATCHING_UP, namespace });
    }
    return running;
  }

  /** Adds a kind that the cluster does not serve yet. */
  expect(kindName: string): void {
    const reason = `the cluster does not serve "${kindName}". Check the spelling, or install its CustomResourceDefinition.`;
    const { registry, options, status } = this.#shared;
    this.#awaited.push(kindName);
    options.logger?.warn({ kind: kindName }, `${kindName}: ${reason}`);
    status.report(kindName, [pathOf('resource', kindName)], { since: registry.internals.clock.iso(), reason });
  }

  /** Starts every watcher. Each task runs until the signal aborts, or with `once`, until its target has settled. */
  tasks(): Promise<void>[] {
    const awaited = this.#shared.options.once ? [] : this.#awaited;
    return [
      ...[...this.#running.values()].map((one) => this.#run(one)),
      ...awaited.map((kindName) => this.#runOnceServed(kindName)),
    ];
  }

  async #run({ target, tracker, settled }: Running): Promise<void> {
    const { registry, clients, scope, options, signal, pipeline, status, pause } = this.#shared;
    const { once = false, verifyInterval = HOUR_MS, silenceTimeout, pageSize, logger } = options;
    const reader = new ClusterReader(clients, target, { labels: scope.labels, silenceTimeout, pageSize, signal });
    const others = [...this.#running.values()];
    const affected = [target, ...others.map((other) => other.target).filter((other) => dependsOn(other, target))];
    const collections = [...new Set(affected.flatMap(({ kind }) => kind.collections))];
    const paths = [...new Set(affected.flatMap(pathsOf))];
    let lastReason: string | undefined;
    const settle = (): void => {
      this.#showProgress(target);
      settled.resolve();
    };
    const events: Pick<ClusterWatcherOptions, 'confirmCluster' | 'onObjects' | 'onSynced' | 'onStale' | 'onPause'> = {
      confirmCluster: () => this.#shared.confirmCluster(),
      onObjects: (count) => {
        this.objects += count;
        this.#showProgress();
      },
      onSynced: () => {
        if (lastReason) logger?.info({ kind: target.name }, `${target.name}: synced again`);
        lastReason = undefined;
        if (this.#pending.has(target)) this.#warnIfAbsent(target);
        status.report(target.name, collections, undefined);
        settle();
      },
      onStale: (reason, since, lasting) => {
        if (reason !== lastReason) logger?.warn({ kind: target.name }, reason);
        lastReason = reason;
        status.report(target.name, collections, { since, reason, namespace: target.namespace });
        if (lasting) settle();
      },
      onPause: (since, reason = CATCHING_UP) =>
        status.report(target.name, collections, { since, reason, namespace: target.namespace }),
    };
    const settings = { target, paths, reader, tracker, pipeline, pause, registry, once, verifyInterval, signal };
    const watcher = new ClusterWatcher({ ...settings, ...events }, this.#positionOf(target, tracker));
    const needed = others.filter((other) => dependsOn(target, other.target));
    await abortable(Promise.all(needed.map((other) => other.settled.promise)), signal);
    await watcher.run();
  }

  /** A watcher notices a pause only at its next event, but readers are told at once. */
  #reportPauses(): void {
    const { registry, status, pause } = this.#shared;
    const since = registry.internals.clock.iso();
    for (const { target } of this.#running.values()) {
      const reason = pause.reasonFor(target.kind);
      status.report('pause', target.kind.collections, reason === undefined ? undefined : { since, reason });
    }
  }

  /** Records have no saved position if the first sync did not finish, or if it divided the namespaces differently. */
  #positionOf({ name, kind }: WatchTarget, { inherited }: ObjectTracker): WatchPosition | undefined {
    const { positions, staleSince, mayReadmit } = this.#shared;
    const saved = positions.get(notes.position + name);
    if (inherited.size === 0 || (saved && !mayReadmit)) return saved;
    // Records that were kept outside the scope have been stale for longer than the rest of their collection.
    const places = [...staleSince].filter(([place]) => `${place}/`.startsWith(`${kind.collections[0]}/`));
    const [time] = [...places.map(([, since]) => since), ...(saved ? [saved.time] : [])].sort();
    return time ? { time } : undefined;
  }

  /** Without this warning, a misspelt namespace would silently be mirrored as an empty one. */
  #warnIfAbsent({ kind, namespace }: WatchTarget): void {
    const { scope, options, model } = this.#shared;
    if (!namespace || resourceNameOf(kind) !== 'namespaces' || scope.labels || options.transform) return;
    if (model.wantedRecords.get(pathOf('namespace', namespace))) return;
    const message = `The cluster has no namespace "${namespace}". Check the spelling, unless it is yet to be created.`;
    options.logger?.warn({ namespace }, message);
  }

  async #runOnceServed(kindName: string): Promise<void> {
    const { clients, scope, model, status, signal } = this.#shared;
    const mapping = await retry(
      async () => (await findMapping(clients, kindName, signal)) ?? Promise.reject(new UnknownResourceError(kindName)),
      { when: isClusterError, delays: [500, LONGEST_DELAY_MS], signal },
    );
    status.withdraw(pathOf('resource', kindName));
    this.#shared.onServed(kindName, mapping);
    const added = targetsOfKind(mirroredKindOf(mapping), scope)
      .filter(({ name }) => !this.#running.has(name))
      .map((target) => this.add(target, new ObjectTracker(model, target.kind)));
    await Promise.all(added.map((running) => this.#run(running)));
  }

  #showProgress(settled?: WatchTarget): void {
    if (this.#pending.size === 0) return;
    if (settled) this.#pending.delete(settled);
    this.#shared.options.onProgress?.({
      objects: this.objects,
      changes: this.#shared.changes(),
      pending: [...new Set([...this.#pending].map(({ kind }) => resourceNameOf(kind)))],
    });
  }
}

function pathsOf({ kind, namespace }: WatchTarget): string[] {
  return kind.collections.map((collection) => pathInNamespace(collection, namespace));
}

function dependsOn(target: WatchTarget, other: WatchTarget): boolean {
  const overlap = target.namespace === undefined || target.namespace === other.namespace;
  return overlap && target.kind.after === resourceNameOf(other.kind);
}
