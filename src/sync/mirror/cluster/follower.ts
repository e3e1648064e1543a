import { abortable, backoff, sleep, Wakeup } from '../../../async/index.ts';
import { messageOf } from '../../../errors/index.ts';
import type { RestMapping } from '../../../k8s/index.ts';
import { isStandardGroup } from '../../../kinds/index.ts';
import { fullNameOf } from '../../../query/index.ts';
import { DEFINITIONS, type MirroredKind, resourceNameOf } from '../model/kinds.ts';
import { pathOf } from '../model/paths.ts';
import type { CoverageNotes } from '../registry/coverage-notes.ts';
import type { NameNotes } from '../registry/name-notes.ts';
import type { StatusReporter } from '../registry/status-reporter.ts';
import { planTargets, type TargetPlan, type WatchTarget } from '../targets.ts';
import type { MirrorSetup } from '../types.ts';
import { readPrinterColumns } from './printer-columns.ts';
import { isClusterError } from './reader.ts';
import type { ServedKinds } from './served-kinds.ts';

/** Discovery is read soon after a change to the objects that define APIs, and less and less often after that. */
const [SOONEST_MS, LATEST_MS] = [100, 10_000];
const DEFINE_APIS = new Set([DEFINITIONS, 'apiservices.apiregistration.k8s.io']);

/** How a kind appeared while the mirror was running. */
export interface Arrival {
  /** The cluster never had the kind before. */
  isNew: boolean;
  /** The kind appeared after this time. */
  after: string;
}

export interface FollowerOptions extends MirrorSetup {
  served: ServedKinds;
  names: NameNotes;
  coverage: CoverageNotes;
  status: StatusReporter;
  /** Starts to watch a target, unless it is being watched. */
  watch(target: WatchTarget, arrival: Arrival): void;
  /** Called when the names in `resources` have come to mean other kinds. */
  onNamed(named: TargetPlan['named']): void;
}

/** Follows the cluster's kinds as they come, and keeps their names and columns. A watcher notices when its kind goes. */
export class KindFollower {
  readonly #options: FollowerOptions;
  readonly #wakeup = new Wakeup();
  /** The custom kinds whose definitions have changed since their columns were read. */
  readonly #redefined = new Set<string>();
  /** The names in `resources` that mean no kind yet. */
  readonly #awaited = new Set<string>();
  #kinds = new Map<string, MirroredKind>();
  #quietLooks = Infinity;
  #hasRetired = false;
  /** When the last discovery began whose kinds are all being watched. */
  #lookedAt: string;

  /** `lookedAt` is when the leader's first discovery began. */
  constructor(options: FollowerOptions, lookedAt: string) {
    this.#lookedAt = lookedAt;
    this.#options = options;
  }

  /** Stores what a plan says about names and coverage. */
  publish({ targets, leftOut, named }: TargetPlan): void {
    const { registry, scope, options, served, names, coverage, status } = this.#options;
    this.#kinds = new Map([...targets.values()].map(({ kind }) => [resourceNameOf(kind), kind]));
    const kinds = [...this.#kinds.values(), ...leftOut.map(({ kind }) => kind)].map(({ mapping }) => mapping);
    names.update(
      kinds.map((kind) => served.preferred(kind) ?? { ...kind, gone: served.lacks(kind) || undefined }),
      [...new Set(served.all.map(({ group }) => group))],
    );
    for (const { kind, ...why } of leftOut) {
      coverage.explain(
        { name: resourceNameOf(kind), kind, namespace: undefined },
        { ...why, ...(served.lacks(kind.mapping) && { isMinor: true }) },
      );
    }
    for (const name of scope.resources) {
      if (Object.hasOwn(named, name)) {
        if (!this.#awaited.delete(name)) continue;
        status.withdraw(pathOf('resource', name));
        this.#options.onNamed(named);
      } else if (!this.#awaited.has(name)) {
        this.#awaited.add(name);
        const reason = `the cluster does not serve "${name}". Check the spelling, or install its CustomResourceDefinition.`;
        options.logger?.warn({ kind: name }, `${name}: ${reason}`);
        status.report(name, [pathOf('resource', name)], { since: registry.internals.clock.iso(), reason });
      }
    }
  }

  /** Call this when a watch reports an object. */
  noticeChange(kind: MirroredKind, name: string): void {
    if (!DEFINE_APIS.has(resourceNameOf(kind))) return;
    if (this.#kinds.has(name)) this.#redefined.add(name);
    this.#quietLooks = 0;
    this.#wakeup.wake();
  }

  /** Call this when a watcher has ended because its kind was gone. The kind may be back already. */
  noticeRetirement(): void {
    this.#hasRetired = true;
  }

  /** Reads and stores a custom kind's columns. Without the right to read its definition, the kind has none. */
  async describe(mapping: RestMapping): Promise<void> {
    const { clients, served, names, signal } = this.#options;
    const kind = served.preferred(mapping);
    if (!kind || isStandardGroup(kind.group)) return;
    try {
      names.setColumns(fullNameOf(kind), await served.inTurn(() => readPrinterColumns(clients, kind, signal)));
    } catch (error) {
      if (!isClusterError(error)) throw error;
    }
  }

  /** Runs until the signal aborts. */
  async run(): Promise<never> {
    const { registry, scope, options, served, names, signal } = this.#options;
    for (let last = JSON.stringify(served.all), failure = ''; ;) {
      const wait = this.#wakeup.wait(backoff(Math.min(this.#quietLooks++, 20), SOONEST_MS, LATEST_MS));
      // A wake only shortens the wait. Hundreds of definitions may be installed at once.
      if (await abortable(wait, signal).finally(() => this.#wakeup.wake())) {
        await sleep(SOONEST_MS * 2, signal);
      }
      const began = registry.internals.clock.iso();
      try {
        await served.refresh();
        failure = '';
      } catch (error) {
        if (!isClusterError(error)) throw error;
        if (!failure) options.logger?.warn({}, `New kinds cannot be noticed for now. ${(failure = messageOf(error))}`);
        continue;
      }
      const now = JSON.stringify(served.all);
      if (now !== last || this.#hasRetired) {
        [last, this.#hasRetired] = [now, false];
        const met = new Set(names.met.map(fullNameOf));
        const plan = planTargets(scope, [...served.all, ...names.met]);
        this.publish(plan);
        for (const target of plan.targets.values()) {
          const { mapping } = target.kind;
          const isNew = !met.has(fullNameOf(mapping)) && served.hasAlwaysAnswered(mapping.group);
          if (served.preferred(mapping)) this.#options.watch(target, { isNew, after: this.#lookedAt });
        }
      }
      this.#lookedAt = began;
      const redefined = [...this.#redefined].flatMap((name) => this.#kinds.get(name) ?? []);
      this.#redefined.clear();
      await Promise.all(redefined.map(({ mapping }) => this.describe(mapping)));
    }
  }
}
