import { type Event, isChange, type StreamEvent } from '../events/index.ts';
import { formatDuration } from '../query/time.ts';
import { fieldAt, isSameJson, listNames } from '../text/index.ts';
import { isStatusOnly } from './changes.ts';
import { healthOf, replicasOf } from './health.ts';
import { recordIdOf } from './identity.ts';
import { joinMoves } from './moves.ts';
import { workloadSegment } from './names.ts';
import { isPerson } from './people.ts';
import { problemsOf } from './problems.ts';
import { conditionAt, listAt, numberAt, textAt } from './values.ts';

/** A change to a workload's pod template, with what followed from it. */
export interface Rollout<E = Event> {
  type: 'rollout';
  /** The update that began it. */
  cause: E;
  /**
   * `superseded`: the template changed again, or the workload was deleted, before the rollout was complete.
   * `unfinished`: none of the other outcomes came within the history that was given, or within ten quiet minutes.
   */
  outcome: 'complete' | 'stalled' | 'superseded' | 'unfinished';
  /** When it came to that outcome. Absent if it is `unfinished`. */
  ended?: string;
  /** How many pods were created and deleted. */
  created: number;
  deleted: number;
  /** The reasons for which its pods failed, such as `ImagePullBackOff`. Each such failure stays an entry of its own. */
  problems: string[];
  /** The changes to its pods, ReplicaSets, endpoints and status, oldest first. */
  folded: E[];
}

/** A row of a history for people. */
export type HistoryEntry<E extends StreamEvent = StreamEvent> = E | Rollout<Extract<E, Event>>;

/** This is as long as Kubernetes waits by default before it calls a rollout stalled. */
const QUIET_MS = 600_000;
/** The old pods of a complete rollout take some time to stop. */
const TRAILING_MS = 120_000;
const MOST_PROBLEMS = 5;
const REVISIONS = /^resource\/(ReplicaSet|ControllerRevision)\.apps\/([^/]+)\//;

interface OpenRollout {
  rollout: Rollout;
  /** Later changes are not part of the rollout. It is in milliseconds. */
  deadline: number;
}

/** Whether an event changes the pod template of a workload that then replaces its pods. */
export function startsRollout({ type, key, value, previous }: Event): boolean {
  if (type !== 'update' || !key.startsWith('deployment/') || previous === undefined || !replicasOf(value)) return false;
  return !isSameJson(fieldAt(previous, 'spec.template'), fieldAt(value, 'spec.template'));
}

/** The id of the workload that a record is, or belongs to. Undefined if there is none. */
function workloadOf({ key, value, previous }: Event): string | undefined {
  const [root, namespace, , workload] = key.split('/');
  if (root === 'pod' || root === 'deployment') return `deployment/${namespace}/${workload}`;
  const within = REVISIONS.exec(key)?.[2];
  const [owner] = within ? listAt(value ?? previous, 'metadata.ownerReferences') : [];
  return owner ? `deployment/${within}/${workloadSegment(textAt(owner, 'kind'), textAt(owner, 'name'))}` : undefined;
}

function outcomeOf(workload: unknown): Rollout['outcome'] {
  const { ready, wanted } = replicasOf(workload) ?? { ready: 0, wanted: 0 };
  const count = (name: string, fallback = 0): number => numberAt(workload, `status.${name}`, fallback);
  if (count('observedGeneration') < numberAt(workload, 'metadata.generation')) return 'unfinished';
  if (conditionAt(workload, 'Progressing') === 'False') return 'stalled';
  const updated = count('updatedReplicas', count('updatedNumberScheduled'));
  return updated >= wanted && ready >= wanted && count('replicas', wanted) <= updated ? 'complete' : 'unfinished';
}

/** Folds rollouts in a history that is given piece by piece. Rows wait until the rollouts before them have ended. */
export class RolloutFolder<E extends StreamEvent = StreamEvent> {
  readonly #open = new Map<string, OpenRollout>();
  #rows: (StreamEvent | Rollout)[] = [];
  #held = 0;

  /** How many events are held, as rows or folded. A caller bounds its memory by calling {@link end} early. */
  get held(): number {
    return this.#held;
  }

  /** Takes the next event, oldest first and with moves joined. Returns the rows that are now final. */
  add(event: E): HistoryEntry<E>[] {
    const given: StreamEvent = event;
    this.#held++;
    if (!isChange(given)) this.#rows.push(given);
    else {
      for (const [id, { deadline }] of this.#open) if (Date.parse(given.time) > deadline) this.#open.delete(id);
      if (!this.#fold(given)) this.#rows.push(this.#rowOf(given));
    }
    const open = new Set<unknown>([...this.#open.values()].map(({ rollout }) => rollout));
    const first = this.#rows.findIndex((row) => open.has(row));
    const final = this.#rows.splice(0, first === -1 ? Infinity : first);
    for (const row of final) this.#held -= 1 + (row.type === 'rollout' ? row.folded.length : 0);
    return final as HistoryEntry<E>[];
  }

  /** Returns all the rows that are left. */
  end(): HistoryEntry<E>[] {
    const rows = this.#rows;
    this.#open.clear();
    [this.#rows, this.#held] = [[], 0];
    return rows as HistoryEntry<E>[];
  }

  /** The row of an event that is not folded. An edit of a workload may end its rollout, and begin another. */
  #rowOf(event: Event): Event | Rollout {
    if (!event.key.startsWith('deployment/')) return event;
    const id = recordIdOf(event.key);
    const earlier = this.#open.get(id)?.rollout;
    const isOver = startsRollout(event) || (event.type === 'delete' && !event.movedTo);
    if (isOver && earlier?.outcome === 'unfinished')
      Object.assign(earlier, { outcome: 'superseded', ended: event.time });
    if (isOver || earlier?.outcome !== 'unfinished') this.#open.delete(id);
    if (!startsRollout(event)) return event;
    const empty = { created: 0, deleted: 0, problems: [], folded: [] };
    const rollout: Rollout = { type: 'rollout', cause: event, outcome: 'unfinished', ...empty };
    this.#open.set(id, { rollout, deadline: Date.parse(event.time) + QUIET_MS });
    return rollout;
  }

  /** Folds an event under the rollout that it follows from. Returns false if it must have a row of its own. */
  #fold(event: Event): boolean {
    const { key, movedFrom, movedTo } = event;
    const open = key.startsWith('endpoint/') ? this.#behind(key) : this.#open.get(workloadOf(event) ?? '');
    if (!open || movedFrom || movedTo) return false;
    if (key.startsWith('deployment/') && !foldStatus(open, event)) return false;
    if (key.startsWith('pod/') && !foldPod(open, event)) return false;
    open.rollout.folded.push(event);
    return true;
  }

  /** The open rollout of a workload that is filed under the Service of these endpoints. */
  #behind(endpoints: string): OpenRollout | undefined {
    const start = `${endpoints.replace(/^endpoint/, 'deployment')}/`;
    return [...this.#open.values()].find(({ rollout }) => rollout.cause.key.startsWith(start));
  }
}

function foldStatus(open: OpenRollout, { type, key, value, previous, time }: Event): boolean {
  const { rollout } = open;
  if (type !== 'update' || !isStatusOnly(key, previous, value)) return false;
  const outcome = outcomeOf(value);
  if (rollout.outcome !== 'unfinished') return outcome === rollout.outcome;
  for (const { reason } of problemsOf(key, value)) addProblem(rollout, reason);
  if (outcome === 'unfinished') return true;
  Object.assign(rollout, { outcome, ended: time });
  open.deadline = Date.parse(time) + TRAILING_MS;
  return true;
}

function foldPod(open: OpenRollout, { type, key, value, previous, time, user, manager }: Event): boolean {
  const { rollout } = open;
  if (isPerson({ user, manager })) return false;
  // A pod that is being stopped often ends with an error code, which is no failure.
  const isLeaving = type === 'delete' || textAt(value, 'metadata.deletionTimestamp') !== '';
  const { level } = healthOf(key, value);
  if (!isLeaving && (level === 'bad' || (level === 'warn' && healthOf(key, previous).level === 'ok'))) {
    if (rollout.outcome === 'unfinished') addProblem(rollout, problemsOf(key, value)[0]?.reason);
    return false;
  }
  if (type === 'update') return true;
  if (type === 'create' && rollout.outcome !== 'unfinished') return false;
  rollout[type === 'create' ? 'created' : 'deleted']++;
  // Kubernetes reports a stall a little after the quiet time has passed.
  if (rollout.outcome === 'unfinished') open.deadline = Date.parse(time) + QUIET_MS + TRAILING_MS;
  return true;
}

function addProblem({ problems }: Rollout, reason: string | undefined): void {
  if (reason && !problems.includes(reason) && problems.length < MOST_PROBLEMS) problems.push(reason);
}

/** A history, oldest first, as rows for people: an object that moved is one `update`, and a rollout is one row. */
export function foldHistory<E extends StreamEvent>(events: readonly E[]): HistoryEntry<E>[] {
  const folder = new RolloutFolder<E>();
  return [...joinMoves(events).flatMap((event) => folder.add(event)), ...folder.end()];
}

/** A rollout's outcome in a few words, such as `complete after 12s; 3 pods created, 3 deleted`. */
export function describeOutcome({ cause, outcome, ended, created, deleted, problems }: Rollout): string {
  const took = ended ? ` after ${formatDuration(Date.parse(ended) - Date.parse(cause.time))}` : '';
  const pods = created + deleted > 0 && `${created} ${created === 1 ? 'pod' : 'pods'} created, ${deleted} deleted`;
  return [outcome + took, pods, listNames(problems)].filter(Boolean).join('; ');
}
