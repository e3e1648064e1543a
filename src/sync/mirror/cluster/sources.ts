import { abortable } from '../../../async/abort.ts';
import { deferred, type Deferred } from '../../../async/promises.ts';
import { backoff, sleep } from '../../../async/timing.ts';
import { DEFAULT_SILENCE_TIMEOUT } from '../../../k8s/dynamic/list-watch.ts';
import type { ClientSet, RestMapping } from '../../../k8s/index.ts';
import type { Registry } from '../../../store/index.ts';
import { pathOf } from '../model/ids.ts';
import { kindOf, nameOf } from '../model/kinds.ts';
import { type Model, Reflection } from '../model/reflection.ts';
import { notes, type Position, type ResolvedScope } from '../notes.ts';
import type { Health } from '../registry/health.ts';
import type { Pipeline } from '../registry/pipeline.ts';
import { discover, type Source, sourcesOfKind } from '../scope.ts';
import type { MirrorOptions } from '../types.ts';
import { Feed } from './feed.ts';
import { follow, isClusterTrouble, LONGEST_DELAY_MS } from './follow.ts';
import { Reader } from './reader.ts';

const HOUR_MS = 3_600_000;

/** What the sources of one term share. */
export interface Surroundings {
  registry: Registry;
  clients: ClientSet;
  scope: ResolvedScope;
  options: MirrorOptions;
  signal: AbortSignal;
  model: Model;
  pipeline: Pipeline;
  health: Health;
  /** The saved positions, by the names of their notes. */
  positions: ReadonlyMap<string, Position>;
  /** Records that the last label selector left out, and so did not follow, may be in scope again. */
  readmits: boolean;
  /** Since when each collection was stale as the term began. */
  staleSince: ReadonlyMap<string, string>;
  confirmCluster(): Promise<void>;
  /** A kind that was not served has appeared. */
  onServed(typed: string, mapping: RestMapping): void;
  /** The number of records written so far. */
  changes(): number;
}

interface Running {
  source: Source;
  reflection: Reflection;
  /** Resolves when it has first caught up, or been refused. */
  settled: Deferred<void>;
}

/** Runs a feed for each source, in the order that their dependencies ask for, and tells health how they do. */
export class Sources {
  /** Objects listed so far. */
  objects = 0;
  readonly #around: Surroundings;
  readonly #running = new Map<string, Running>();
  readonly #pending = new Set<Source>();
  readonly #awaited: string[] = [];

  constructor(around: Surroundings) {
    this.#around = around;
  }

  /** Resolves when every source has caught up or been refused. */
  get settled(): Promise<unknown> {
    return abortable(
      Promise.all([...this.#running.values()].map(({ settled }) => settled.promise)),
      this.#around.signal,
    );
  }

  /** Takes on a source, whose collections are stale until it has caught up. */
  add(source: Source, reflection: Reflection): Running {
    const { health, staleSince } = this.#around;
    const running = { source, reflection, settled: deferred() };
    this.#running.set(source.name, running);
    this.#pending.add(source);
    for (const collection of source.kind.collections) {
      const since = staleSince.get(collection) ?? this.#around.registry.engine.context.clock.iso();
      health.report(source.name, [collection], {
        since,
        reason: 'the mirror is catching up',
        namespace: source.namespace,
      });
    }
    return running;
  }

  /** Takes on a kind that the cluster does not serve yet. */
  expect(typed: string): void {
    const reason = `the cluster does not serve "${typed}". Check the spelling, or install its CustomResourceDefinition.`;
    this.#awaited.push(typed);
    this.#around.options.logger?.warn({ kind: typed }, `${typed}: ${reason}`);
    this.#around.health.report(typed, [pathOf('resource', typed)], {
      since: this.#around.registry.engine.context.clock.iso(),
      reason,
    });
  }

  /** Starts all that was taken on. Each task runs until the term ends, or with `once` until its source has settled. */
  tasks(): Promise<void>[] {
    const awaited = this.#around.options.once ? [] : this.#awaited;
    return [
      ...[...this.#running.values()].map((one) => this.#run(one)),
      ...awaited.map((typed) => this.#runOnceServed(typed)),
    ];
  }

  async #run({ source, reflection, settled }: Running): Promise<void> {
    const { registry, clients, scope, options, signal, pipeline, health } = this.#around;
    const { once = false, verifyInterval = HOUR_MS, silenceTimeout = DEFAULT_SILENCE_TIMEOUT, logger } = options;
    const reader = new Reader(clients, source, {
      labels: scope.labels,
      silenceTimeout,
      pageSize: options.pageSize,
      signal,
    });
    const onObjects = (count: number): void => {
      this.objects += count;
      this.#showProgress();
    };
    const others = [...this.#running.values()];
    const affected = [source, ...others.map((other) => other.source).filter((other) => dependsOn(other, source))];
    const collections = [...new Set(affected.flatMap(({ kind }) => kind.collections))];
    const paths = [...new Set(affected.flatMap(pathsOf))];
    const feed = new Feed(
      { source, paths, reader, reflection, pipeline, registry, onObjects },
      this.#positionOf(source, reflection),
    );
    let lastReason: string | undefined;
    const settle = (): void => {
      this.#showProgress(source);
      settled.resolve();
    };

    const needed = others.filter((other) => dependsOn(source, other.source));
    await abortable(Promise.all(needed.map((other) => other.settled.promise)), signal);
    await follow(source, feed, reader, {
      once,
      verifyInterval,
      signal,
      confirmCluster: () => this.#around.confirmCluster(),
      onSynced: () => {
        if (lastReason) logger?.info({ kind: source.name }, `${source.name}: synced again`);
        lastReason = undefined;
        if (this.#pending.has(source)) this.#warnIfAbsent(source);
        health.report(source.name, collections, undefined);
        settle();
      },
      onStale: (reason, lasting) => {
        if (reason !== lastReason) logger?.warn({ kind: source.name }, reason);
        lastReason = reason;
        const since = feed.completeUntil ?? this.#around.registry.engine.context.clock.iso();
        health.report(source.name, collections, { since, reason, namespace: source.namespace });
        if (lasting) settle();
      },
    });
  }

  /** Records without a position come from an unfinished first sync, or from a scope that was divided otherwise. */
  #positionOf({ name, kind }: Source, { inherited }: Reflection): Position | undefined {
    const { positions, staleSince, readmits } = this.#around;
    const saved = positions.get(notes.position + name);
    if (inherited.size === 0 || (saved && !readmits)) return saved;
    // Records that were kept outside the scope have been stale for longer than the rest of their collection.
    const places = [...staleSince].filter(([place]) => `${place}/`.startsWith(`${kind.collections[0]}/`));
    const [time] = [...places.map(([, since]) => since), ...(saved ? [saved.time] : [])].sort();
    return time ? { time } : undefined;
  }

  /** A misspelt namespace would otherwise mirror as an empty one, and not a word said. */
  #warnIfAbsent({ kind, namespace }: Source): void {
    const { scope, options, model } = this.#around;
    if (!namespace || nameOf(kind) !== 'namespaces' || scope.labels || options.transform) return;
    if (model.desired.get(pathOf('namespace', namespace))) return;
    const message = `The cluster has no namespace "${namespace}". Check the spelling, unless it is yet to be created.`;
    options.logger?.warn({ namespace }, message);
  }

  async #runOnceServed(typed: string): Promise<void> {
    const { clients, scope, model, health, signal } = this.#around;
    let mapping: RestMapping | undefined;
    for (let tries = 0; !mapping; tries++) {
      await sleep(backoff(tries, 500, LONGEST_DELAY_MS), signal);
      mapping = await discover(clients, typed, signal).catch((error: unknown) => {
        if (isClusterTrouble(error)) return undefined;
        throw error;
      });
    }
    health.withdraw(pathOf('resource', typed));
    this.#around.onServed(typed, mapping);
    const added = sourcesOfKind(kindOf(mapping), scope)
      .filter(({ name }) => !this.#running.has(name))
      .map((source) => this.add(source, new Reflection(model, source.kind)));
    await Promise.all(added.map((running) => this.#run(running)));
  }

  #showProgress(settled?: Source): void {
    if (this.#pending.size === 0) return;
    if (settled) this.#pending.delete(settled);
    this.#around.options.onProgress?.({
      objects: this.objects,
      changes: this.#around.changes(),
      pending: [...new Set([...this.#pending].map(({ kind }) => nameOf(kind)))],
    });
  }
}

function pathsOf({ kind, namespace }: Source): string[] {
  return kind.collections.map((collection) => (namespace ? `${collection}/${namespace}` : collection));
}

function dependsOn(source: Source, other: Source): boolean {
  const overlap = source.namespace === undefined || source.namespace === other.namespace;
  return overlap && source.kind.after === nameOf(other.kind);
}
