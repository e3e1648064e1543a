import type { Event, ObjectHealth } from '../../events/index.ts';
import { NONE } from '../../keys/path.ts';
import { excerpt } from '../../kinds/excerpts.ts';
import { anyHomeOf, healthOf, isEventPath, isFirstSeen, numberAt, textAt } from '../../kinds/index.ts';
import { fieldAt, isSameJson } from '../../text/index.ts';
import { RELAPSE_MS, SLOW_MS } from '../explain/trouble.ts';
import { endpointHealth } from '../read/facts.ts';
import { isFiling } from './changes.ts';
import type { NotifySettings } from './types.ts';

/** What is known of an object that is unwell, or was until a moment ago. Times are in milliseconds. */
export interface Trouble {
  /** When it began, and at which revision. */
  since: number;
  rev: number;
  /** The object itself has `failed`, or is `slow` to become well, as it is while it starts or rolls out. */
  own?: 'failed' | 'slow' | undefined;
  /** The names of some of its pods that are failing. */
  pods: string[];
  health: ObjectHealth;
  failedAt?: number | undefined;
  /** When it last made progress, or became well. */
  changedAt: number;
  /** It was well and settled before, so poor health is not that of a start or a rollout. */
  wasWell?: boolean;
  /** A version of it or of one of its pods has met the query. */
  isChosen?: boolean;
  /** `found`: it was unwell before it was first seen, so only its recovery is news. */
  told?: 'told' | 'found' | 'muted';
  /** It had recovered shortly before, and its last failure ended without anything being replaced. */
  isRelapse?: boolean;
  mayRelapse?: boolean;
}

/** Health that has turned, and has stayed so for long enough to be told. */
export interface Turn {
  type: 'unwell' | 'recovered';
  /** The object's path, with a `*` for what it is filed under. */
  id: string;
  /** When it was found to have lasted. */
  time: number;
  trouble: Trouble;
}

export interface TroubleMemory {
  troubles: Map<string, Trouble>;
  /** When each object's recovery was told, and each Service's selector changed or endpoints lost, for ten minutes. */
  recent: Map<string, number>;
}

/** A ReplicaSet only repeats the health of its Deployment. */
const HAS_HEALTH = /^(deployment|pod|volume|endpoint|node\/status|resource)\/(?!ReplicaSet\.apps\/)/;
const MOST_TROUBLES = 10_000;
const MOST_PODS = 10;
/** How much later than its effect the mirror may record a change. */
const OUT_OF_ORDER_MS = 60_000;
/** Due times are rounded up to this, so that troubles which began together are looked at together. */
const TICK_MS = 100;

/** A pod's trouble is its workload's, and the trouble of endpoints is their Service's. */
function subjectOf(key: string): string {
  const [root, namespace, , workload] = key.split('/');
  if (root === 'pod' && workload !== NONE) return `deployment/${namespace}/*/${workload}`;
  return anyHomeOf(key) ?? key.replace(/^endpoint/, 'service').replace(/^node\/status/, 'node/info');
}

function isStopping(value: unknown): boolean {
  return textAt(value, 'metadata.deletionTimestamp') !== '';
}

function judge(key: string, value: unknown): ObjectHealth {
  if (value === undefined || isStopping(value)) return { level: 'none', label: '' };
  return key.startsWith('endpoint/') ? endpointHealth(value).health : healthOf(key, value);
}

/** Whether a workload has yet to act on its spec, or to replace its pods. */
function isRollingOut(value: unknown): boolean {
  const observed = numberAt(value, 'status.observedGeneration', Infinity);
  if (observed === Infinity) return false;
  const wanted = numberAt(value, 'status.desiredNumberScheduled', numberAt(value, 'spec.replicas'));
  const updated = numberAt(value, 'status.updatedReplicas', numberAt(value, 'status.updatedNumberScheduled'));
  return observed < numberAt(value, 'metadata.generation') || updated < wanted;
}

/** Whether a workload has a new spec, or more new or ready pods than before. */
function hasProgressed({ previous, value }: Event): boolean {
  const counts = ['updatedReplicas', 'updatedNumberScheduled', 'readyReplicas', 'numberReady', 'observedGeneration'];
  return counts.some((count) => numberAt(value, `status.${count}`) > numberAt(previous, `status.${count}`));
}

/** A pod that has ended stays listed for long after it was replaced, and a Job says by itself when it has failed. */
function isFailingPod(key: string, pod: unknown): boolean {
  return judge(key, pod).level === 'bad' && textAt(pod, 'status.phase') !== 'Failed';
}

/** Follows the health of objects, and says when it has turned bad or good for long enough to tell a person. */
export class TroubleTracker {
  readonly #memory: TroubleMemory;
  readonly #settings: NotifySettings;
  /** Whether the mirror is blind to an object, whose health may then have changed unseen. */
  readonly #isBlindTo: (id: string) => boolean;
  /** No trouble is due before this time. */
  nextDue = Infinity;

  constructor(memory: TroubleMemory, settings: NotifySettings, isBlindTo: (id: string) => boolean) {
    this.#memory = memory;
    this.#settings = settings;
    this.#isBlindTo = isBlindTo;
    for (const [id, trouble] of memory.troubles) this.#schedule(id, trouble);
  }

  /** Takes in an event whose moves are joined. */
  add(event: Event, now: number): void {
    const { key, type, value, previous } = event;
    const { troubles, recent } = this.#memory;
    if (key.startsWith('service/') && type === 'update') this.#addService(event, now);
    if (key.startsWith('endpoint/')) this.#addEndpoints(event, now);
    if (!HAS_HEALTH.test(key) || isEventPath(key) || isFirstSeen(event)) return;
    if (type === 'create' && isFiling(event)) return;
    const id = subjectOf(key);
    const isOwnPod = key.startsWith('pod/') && !id.startsWith('pod/');
    // An object that is deleted has not recovered.
    if (!isOwnPod && (type === 'delete' || isStopping(value))) return void troubles.delete(id);

    const known = troubles.get(id);
    const health = judge(key, value);
    if (!known && health.level !== 'bad' && health.level !== 'warn' && judge(key, previous).level !== 'bad') return;
    const isRelapse = now - (recent.get(id) ?? -Infinity) < RELAPSE_MS;
    const trouble = known ?? { since: now, rev: event.rev, pods: [], health, changedAt: now, isRelapse };
    const wasUnwell = isUnwell(trouble);
    if (isOwnPod) addPod(trouble, event, !known);
    else if (known || !key.startsWith('endpoint/') || isRelapse) addOwn(trouble, event, !known, now);

    if (health.level === 'bad' && (isOwnPod || trouble.pods.length === 0)) trouble.health = health;
    trouble.health = { ...trouble.health, label: excerpt(trouble.health.label, 100) };
    trouble.isChosen ||= this.#meetsQuery(event);
    trouble.failedAt = hasFailed(trouble) ? (trouble.failedAt ?? now) : undefined;
    if (wasUnwell !== isUnwell(trouble)) trouble.changedAt = now;
    if (!isUnwell(trouble) && !trouble.told) return void troubles.delete(id);
    if (known || troubles.size < MOST_TROUBLES) troubles.set(id, trouble);
    this.#schedule(id, trouble);
  }

  /** The turns that are due by `now`. */
  take(now: number): Turn[] {
    const { troubles, recent } = this.#memory;
    const turns: Turn[] = [];
    this.nextDue = Infinity;
    for (const [id, trouble] of troubles) {
      if (this.#dueOf(id, trouble) > now) this.#schedule(id, trouble);
      else if (trouble.told) {
        if (trouble.isChosen && trouble.told !== 'muted') turns.push({ type: 'recovered', id, time: now, trouble });
        troubles.delete(id);
        recent.set(id, now);
      } else {
        trouble.told = trouble.isChosen ? 'told' : 'muted';
        if (trouble.isChosen) turns.push({ type: 'unwell', id, time: now, trouble });
      }
    }
    return turns;
  }

  /** Notes when a Service lost its last endpoint. By itself that is no trouble, because it may be scaled to zero. */
  #addEndpoints({ key, value, previous }: Event, now: number): void {
    if (judge(key, value).level !== 'bad') this.#memory.recent.delete(key);
    else if (judge(key, previous).level === 'ok') this.#memory.recent.set(key, now);
  }

  /** The mirror watches each kind apart, so it may record the loss of endpoints before the selector that caused it. */
  #addService(event: Event, now: number): void {
    const { key, rev, value, previous } = event;
    const { troubles, recent } = this.#memory;
    if (isSameJson(fieldAt(previous, 'spec.selector'), fieldAt(value, 'spec.selector'))) return;
    recent.set(key, now);
    const lost = recent.get(key.replace(/^service/, 'endpoint')) ?? -Infinity;
    if (now - lost > OUT_OF_ORDER_MS || troubles.has(key) || troubles.size >= MOST_TROUBLES) return;
    const trouble: Trouble = {
      since: lost,
      rev,
      own: 'failed',
      pods: [],
      health: endpointHealth(undefined).health,
      failedAt: now,
      changedAt: now,
      wasWell: true,
      isChosen: this.#meetsQuery(event),
    };
    troubles.set(key, trouble);
    this.#schedule(key, trouble);
  }

  /** A pod that is read only to explain its workload does not decide whether that workload meets the query. */
  #meetsQuery({ key, value, previous }: Event): boolean {
    const { query, isSelected } = this.#settings;
    return !query || (isSelected(key) && [value, previous].some((each) => each !== undefined && query(each)));
  }

  #schedule(id: string, trouble: Trouble): void {
    this.nextDue = Math.min(this.nextDue, this.#dueOf(id, trouble));
  }

  #dueOf(id: string, trouble: Trouble): number {
    const { told, failedAt, changedAt, isRelapse, mayRelapse } = trouble;
    const grace = 2 * this.#settings.wait;
    let due: number;
    if (told) due = isUnwell(trouble) ? Infinity : changedAt + (isRelapse && mayRelapse ? RELAPSE_MS : grace);
    else if (failedAt !== undefined) due = failedAt + grace;
    else due = this.#isBlindTo(id) ? Infinity : changedAt + SLOW_MS;
    return Math.ceil(due / TICK_MS) * TICK_MS;
  }
}

function hasFailed({ own, pods }: Trouble): boolean {
  return own === 'failed' || pods.length > 0;
}

function isUnwell({ own, pods }: Trouble): boolean {
  return own !== undefined || pods.length > 0;
}

function addPod(trouble: Trouble, { key, name, value, previous }: Event, isNew: boolean): void {
  if (isNew && isFailingPod(key, previous)) trouble.told = 'found';
  const others = trouble.pods.filter((pod) => pod !== name);
  if (isFailingPod(key, value)) trouble.pods = others.length < MOST_PODS ? [...others, name] : others;
  else if (others.length < trouble.pods.length) {
    trouble.pods = others;
    // A container that keeps crashing looks well for a moment after each start.
    trouble.mayRelapse = value !== undefined && !isStopping(value);
  }
}

function addOwn(trouble: Trouble, event: Event, isNew: boolean, now: number): void {
  const { key, value, previous } = event;
  const [was, is] = [judge(key, previous), judge(key, value)];
  const isWorkload = key.startsWith('deployment/');
  // Only a workload without ready pods, or a custom resource that is not ready yet, may merely be starting.
  const isFailure = ({ level, label }: ObjectHealth): boolean =>
    level === 'bad' && (key.startsWith('pod/') || ['Stalled', 'Failed', 'FailureTarget', 'Lost'].includes(label));
  const isYoung = now - Date.parse(textAt(previous, 'metadata.creationTimestamp')) < SLOW_MS;
  if (isNew && was.level === 'bad' && (isFailure(was) || !isYoung)) trouble.told = 'found';
  if (was.level === 'ok') trouble.wasWell = !isWorkload || !(isRollingOut(previous) || isRespecified(event));

  const before = trouble.own;
  if (isFailure(is) || (is.level === 'bad' && trouble.wasWell)) trouble.own = 'failed';
  else
    trouble.own =
      is.level === 'bad' || (is.level === 'warn' && (isWorkload || key.startsWith('pod/'))) ? 'slow' : undefined;
  if (trouble.own === 'slow' && !hasFailed(trouble) && !trouble.told) trouble.health = is;
  if (isWorkload && hasProgressed(event)) trouble.changedAt = now;
  if (!isWorkload && !key.startsWith('endpoint/') && before === 'failed') trouble.mayRelapse = true;
}

function isRespecified({ previous, value }: Event): boolean {
  return numberAt(value, 'metadata.generation') > numberAt(previous, 'metadata.generation');
}
