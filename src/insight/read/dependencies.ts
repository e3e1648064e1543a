import type { ObjectName, Relation } from '../../events/index.ts';
import { ANY, encodeSegment, NONE } from '../../keys/path.ts';
import {
  bindsAccount,
  companionOf,
  objectNameOf,
  type Owner,
  pathOfKind,
  RBAC,
  recordIdOf,
  type Reference,
  selects,
  textAt,
  workloadSegment,
} from '../../kinds/index.ts';
import { fieldAt } from '../../text/index.ts';
import { metKinds } from '../kinds.ts';
import type { Facts } from './facts.ts';
import { type HistorySource, iso, type Window } from './history-source.ts';
import type { Notices } from './notices.ts';
import { type Scene, tracesOf, withSecondRecords } from './scene.ts';
import { findObject } from './subject.ts';
import { allFactsOf, readTraces, type Trace, type Wanted } from './traces.ts';

/** Which of a scene's dependencies to read. */
export interface Needs {
  /** The versions of the subject, its workloads and its pods whose dependencies count. */
  facts: readonly Facts[];
  /** The pods whose nodes count, the most important first. */
  pods: readonly Trace[];
  /** Leave out the dependencies that did not change. */
  ifChanged: boolean;
}

const MOST_NODES = 20;
const MOST_REFERENCES = 200;
/** How far up a chain of owners is followed. */
const MOST_GENERATIONS = 3;

/** The objects that these versions name, once each. */
export function referencesIn(facts: readonly Facts[]): Reference[] {
  return [...new Map(facts.flatMap(({ references }) => references.map((one) => [one.path, one]))).values()];
}

/** The quotas and limit ranges of a namespace. */
export function quotasIn(namespace: string): Wanted[] {
  return ['ResourceQuota', 'LimitRange'].map((kind) => ({
    path: `resource/${kind}/${encodeSegment(namespace)}`,
    relation: 'quota',
  }));
}

/**
 * Traces what a scene depends on, apart from its Services, and fills `notices`. Events and the heartbeats of nodes are
 * most of a cluster's history, so they are read only within the window of `notices`, which may be shorter.
 */
export async function readDependencies(
  source: HistorySource,
  scene: Scene,
  window: Window,
  { facts, pods, ifChanged }: Needs,
  notices: Notices,
): Promise<Trace[]> {
  const references = referencesIn(facts).filter(({ relation }) => relation !== 'node' && relation !== 'service');
  const nodes = referencesIn(allFactsOf(pods)).filter(({ relation }) => relation === 'node');
  const within = (all: Reference[], most: number, what: string): Reference[] => {
    const reason = `only ${most} of ${all.length} ${what} were examined`;
    if (all.length > most)
      source.note({
        type: 'truncated',
        paths: all.slice(most, most + 5).map(({ path }) => path),
        from: iso(0),
        reason,
      });
    return all.slice(0, most);
  };
  const examined = within(nodes, MOST_NODES, 'nodes');
  const named = within(references, MOST_REFERENCES, 'ConfigMaps, Secrets and claims');
  const wanted = [...named, ...examined, ...selectorsOf(scene, facts)].map((each) => ({ ...each, ifChanged }));
  const statuses = examined.map((node) => ({ ...node, path: companionOf(node.path)!, ifChanged }));
  const passes =
    notices.window === window
      ? [readTraces(source, window, [...wanted, ...statuses], notices)]
      : [readTraces(source, window, wanted), readTraces(source, notices.window, statuses, notices)];
  const [roles, owners, ...direct] = await Promise.all([
    readRoles(source, window, references, ifChanged),
    readOwners(source, scene, window),
    ...passes,
  ]);
  const known = new Set(tracesOf(scene).map(({ object }) => recordIdOf(object.key)));
  return [...owners, ...withSecondRecords(direct.flat()), ...roles].filter(
    ({ object }) => !known.has(recordIdOf(object.key)),
  );
}

/** The kinds that choose the pods they apply to, instead of being named by them. */
function selectorsOf({ subject, workloads }: Scene, facts: readonly Facts[]): Wanted[] {
  const { namespace } = (workloads[0] ?? subject).object;
  const distinct = new Map(
    facts.flatMap(({ podLabels }) => (podLabels ? [[String([...podLabels]), podLabels] as const] : [])),
  );
  const labels = [...distinct.values()];
  if (namespace === undefined || labels.length === 0) return [];
  const under = (kind: string, relation: Relation, only: Wanted['only']): Wanted => ({
    path: `resource/${kind}/${encodeSegment(namespace)}`,
    relation,
    only,
  });
  const selecting =
    (field: string) =>
    (value: unknown): boolean =>
      labels.some((each) => selects(fieldAt(value, field), each));
  const scales = (value: unknown): boolean =>
    workloads.some(
      ({ object }) =>
        textAt(value, 'spec.scaleTargetRef.kind') === object.kind &&
        textAt(value, 'spec.scaleTargetRef.name') === object.name,
    );
  return [
    under('HorizontalPodAutoscaler.autoscaling', 'autoscaler', scales),
    under('PodDisruptionBudget.policy', 'disruption-budget', selecting('spec.selector')),
    under('NetworkPolicy.networking.k8s.io', 'network-policy', selecting('spec.podSelector')),
    ...quotasIn(namespace),
  ];
}

/** The bindings of the service accounts among `references`, and the roles that they bind. */
async function readRoles(
  source: HistorySource,
  window: Window,
  references: readonly Reference[],
  ifChanged: boolean,
): Promise<Trace[]> {
  const accounts = references
    .filter(({ relation }) => relation === 'service-account')
    .map(({ path }) => objectNameOf(path));
  if (accounts.length === 0) return [];
  const only = (binding: unknown): boolean => accounts.some((account) => bindsAccount(binding, account));
  const bindings = await readTraces(source, window, [
    { path: `resource/RoleBinding.${RBAC}/${encodeSegment(accounts[0]!.namespace!)}`, relation: 'role', only },
    { path: `resource/ClusterRoleBinding.${RBAC}/${NONE}`, relation: 'role', only },
  ]);
  const roles = referencesIn(allFactsOf(bindings)).slice(0, MOST_REFERENCES);
  return [
    ...bindings,
    ...(await readTraces(
      source,
      window,
      roles.map((role) => ({ ...role, ifChanged })),
    )),
  ];
}

/** The path of an object's owner. A ReplicaSet is passed over for the workload that its pod is filed under. */
async function pathOfOwner(source: HistorySource, owned: ObjectName, owner: Owner): Promise<string> {
  const namespace = owned.namespace === undefined ? NONE : encodeSegment(owned.namespace);
  const workload = owned.kind === 'Pod' ? owned.key.split('/')[3] : NONE;
  if (workload !== NONE) return `deployment/${namespace}/${ANY}/${workload}`;
  const [under, name] = [pathOfKind(owner), encodeSegment(owner.name)];
  if (under === 'deployment') return `${under}/${namespace}/${ANY}/${workloadSegment(owner.kind, name)}`;
  const kind = (await metKinds(source.registry, { signal: source.signal })).find(({ path }) => path === under);
  if (kind?.namespaced !== false) return `${under}/${namespace}/${name}`;
  return under.startsWith('resource/') ? `${under}/${NONE}/${name}` : `${under}/${name}`;
}

async function readOwners(source: HistorySource, { subject }: Scene, window: Window): Promise<Trace[]> {
  const chain: Trace[] = [];
  for (let owned: Trace | undefined = subject; owned && chain.length < MOST_GENERATIONS;) {
    const owner: Owner | undefined = allFactsOf([owned]).findLast(({ owners }) => owners.length > 0)?.owners[0];
    if (!owner?.kind || !owner.name) break;
    const path = await pathOfOwner(source, owned.object, owner);
    const key: string = (path.includes(ANY) && (await findObject(source, path))?.object.key) || path;
    [owned] = await readTraces(source, window, [{ path: key, relation: 'owner' }]);
    if (owned) chain.push(owned);
  }
  return chain;
}
