import { fieldAt } from '../text/index.ts';
import { healthOf, isUnwell } from './health.ts';
import { rootOf } from './names.ts';
import { conditionsOf, listAt, numberAt, textAt } from './values.ts';

/** One thing that an object's status says is wrong. */
export interface Problem {
  /** One of the cluster's own codes, such as `OOMKilled`. */
  reason: string;
  /** It may be empty. */
  message: string;
}

/** These conditions tell of trouble when they are true. Most others do so when they are not. */
const BAD_WHEN_TRUE =
  /Pressure$|Unavailable$|^(Failed|FailureTarget|Stalled|Degraded|ReplicaFailure|DisruptionTarget)$/;
const GOOD_WHEN_TRUE = /^(Ready|Available|Progressing|Healthy|Synced|Programmed|Accepted|PodScheduled|ScalingActive)$/;
/** These reasons only repeat that something is starting or not ready. */
const VAGUE = new Set(['ContainerCreating', 'PodInitializing', 'ContainersNotReady', 'MinimumReplicasUnavailable']);

/** A container that crashes again and again only says that it is waiting. The way it last ended tells why. */
function containerProblems(container: unknown): Problem[] {
  if (fieldAt(container, 'ready') === true) return [];
  const ended = fieldAt(container, 'state.terminated') ?? fieldAt(container, 'lastState.terminated');
  const code = numberAt(ended, 'exitCode');
  const exit = `The container ${textAt(container, 'name')} ended with exit code ${code}.`;
  const waiting = {
    reason: textAt(container, 'state.waiting.reason'),
    message: textAt(container, 'state.waiting.message'),
  };
  return [...(code === 0 ? [] : [{ reason: textAt(ended, 'reason') || 'Error', message: exit }]), waiting];
}

function conditionProblems(value: unknown): Problem[] {
  return conditionsOf(value).flatMap((condition) => {
    const type = textAt(condition, 'type');
    const isBad = (textAt(condition, 'status') === 'True' ? BAD_WHEN_TRUE : GOOD_WHEN_TRUE).test(type);
    return isBad ? [{ reason: textAt(condition, 'reason'), message: textAt(condition, 'message') }] : [];
  });
}

/** What an object's status gives as the reasons for its poor health, the most telling first. Empty if it is well. */
export function problemsOf(path: string, value: unknown): Problem[] {
  const root = rootOf(path);
  // A node that runs short of memory or disk is still Ready.
  if (root !== 'node/status' && !isUnwell(healthOf(path, value).level)) return [];
  const containers = [...listAt(value, 'status.initContainerStatuses'), ...listAt(value, 'status.containerStatuses')];
  const own = { reason: textAt(value, 'status.reason'), message: textAt(value, 'status.message') };
  const all = [...(root === 'pod' ? [own, ...containers.flatMap(containerProblems)] : []), ...conditionProblems(value)];
  return all.filter(
    ({ reason }, index) => reason && !VAGUE.has(reason) && all.findIndex((first) => first.reason === reason) === index,
  );
}
