import type { ObjectHealth } from '../../events/index.ts';
import { excerpt } from '../../kinds/excerpts.ts';
import {
  healthOf,
  labelsOf,
  listAt,
  numberAt,
  type Owner,
  ownersOf,
  podTemplateOf,
  type Problem,
  problemsOf,
  type Reference,
  referencesOf,
  replicasOf,
  textAt,
} from '../../kinds/index.ts';
import { fieldAt } from '../../text/index.ts';
import { withoutCredentials } from '../credentials.ts';

/** What an examination keeps of one version of an object. Whole values would take too much memory. */
export interface Facts {
  health: ObjectHealth;
  problems: Problem[];
  /** The labels of a pod, or of a workload's pods. Undefined for anything else. */
  podLabels: Map<string, string> | undefined;
  /** A Service's selector, or the selector of another kind. */
  selector: unknown;
  references: Reference[];
  owners: Owner[];
  replicas: { ready: number; wanted: number } | undefined;
  /** Its deletion has been asked for. */
  isStopping: boolean;
  /** For a pod: it will not run again, its restarts so far, and when it last started a container, in milliseconds. */
  hasEnded: boolean;
  restarts: number;
  startedAt: number;
}

/** The reason of a Service that has no ready endpoint. Kubernetes has no code of its own for that. */
export const NO_ENDPOINTS = 'NoEndpoints';
/** The most characters of a message that are kept. */
export const MESSAGE_LENGTH = 500;

export function endpointHealth(record: unknown): Pick<Facts, 'health' | 'problems'> {
  const isServed = listAt(record, 'endpoints').some((endpoint) => fieldAt(endpoint, 'conditions.ready') !== false);
  if (isServed) return { health: { level: 'ok', label: 'Serving' }, problems: [] };
  return { health: { level: 'bad', label: 'No endpoints' }, problems: [{ reason: NO_ENDPOINTS, message: '' }] };
}

function healthAndProblems(key: string, value: unknown): Pick<Facts, 'health' | 'problems'> {
  if (key.startsWith('endpoint/')) return endpointHealth(value);
  // A message may repeat a credential. Most versions have no problem, and are spared the search for those.
  const problems = problemsOf(key, value).length > 0 ? problemsOf(key, withoutCredentials(key, value)) : [];
  return {
    health: healthOf(key, value),
    problems: problems.map(({ reason, message }) => ({ reason, message: excerpt(message, MESSAGE_LENGTH) })),
  };
}

export function factsOf(key: string, value: unknown): Facts {
  const template = podTemplateOf(key, value);
  const containers = [...listAt(value, 'status.initContainerStatuses'), ...listAt(value, 'status.containerStatuses')];
  const starts = containers.map((container) => Date.parse(textAt(container, 'state.running.startedAt')) || 0);
  return {
    ...healthAndProblems(key, value),
    podLabels: template === undefined ? undefined : labelsOf(template),
    selector: fieldAt(value, 'spec.selector'),
    references: referencesOf(key, value),
    owners: ownersOf(value),
    replicas: key.startsWith('deployment/') ? replicasOf(value) : undefined,
    isStopping: textAt(value, 'metadata.deletionTimestamp') !== '',
    hasEnded: ['Failed', 'Succeeded'].includes(textAt(value, 'status.phase')),
    restarts: containers.reduce((sum: number, container) => sum + numberAt(container, 'restartCount'), 0),
    startedAt: Math.max(0, ...starts),
  };
}

/** Whether two versions differ in nothing that a status update could tell an examination. */
export function isSameState(a: Facts | undefined, b: Facts | undefined): boolean {
  const stateOf = ({ health, problems, replicas, isStopping, restarts, references }: Facts): string =>
    JSON.stringify([health, problems.map(({ reason }) => reason), replicas, isStopping, restarts, references.length]);
  return a && b ? stateOf(a) === stateOf(b) : a === b;
}
