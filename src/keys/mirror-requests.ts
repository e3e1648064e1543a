import type { Lead, RequestRules } from './definition.ts';
import { ANY, encodeSegment, NONE } from './path.ts';

interface Described {
  metadata?: {
    uid?: string;
    namespace?: string;
    resourceVersion?: string;
    creationTimestamp?: string;
    deletionTimestamp?: string;
    deletionGracePeriodSeconds?: number;
    ownerReferences?: { apiVersion: string; kind: string; name: string; uid: string }[];
  };
}

/** Records that are merged from several objects, or that describe none, and Events. */
const DERIVED = /^(endpoint|ingress\/status|cluster|resource\/Event)\//;
const PART_OF_NODE = /^(node\/status|subnet)\//;
const WORKLOAD = /^(apps\/(Deployment|StatefulSet|DaemonSet)|batch\/(Job|CronJob))$/;
const CORE_ROOTS: Record<string, string> = { Service: 'service', ConfigMap: 'config', Secret: 'secret' };
const POSSIBLE_NAME = /^[!-~]{1,253}$/;

/** How the mirror's records are matched with requests to the cluster. */
export const mirrorRequests: RequestRules = {
  subjectOf,
  groupsOf,
  identify,
  isSystem: (name) => /^system:(kube-controller-manager|serviceaccount:kube-system:)/.test(name),
  ownersOf,
};

/** This also takes a path without the segments that change in a move. */
function subjectOf(path: string): string | undefined {
  const filing = path.startsWith('pod/') ? `/${ANY}/${ANY}` : path.startsWith('deployment/') ? `/${ANY}` : undefined;
  if (!filing) return DERIVED.test(path) ? undefined : path.replace(PART_OF_NODE, 'node/info/');
  return path.slice(0, path.indexOf('/', path.indexOf('/') + 1)) + filing + path.slice(path.lastIndexOf('/'));
}

/** All objects of its kind in its namespace, and for a kind that a CRD may define, all of that kind. */
function groupsOf(subject: string): string[] {
  const neighbours = subject.slice(0, subject.lastIndexOf('/') + 1) + ANY;
  return subject.startsWith('resource/')
    ? [neighbours, `${subject.split('/', 2).join('/')}/${ANY}/${ANY}`]
    : [neighbours];
}

function identify(value: unknown): ReturnType<RequestRules['identify']> {
  const { uid, resourceVersion, deletionTimestamp, deletionGracePeriodSeconds } = (value as Described)?.metadata ?? {};
  // The timestamp is the end of the grace period, cut down to a whole second.
  const deleted = Date.parse(deletionTimestamp ?? '') - (deletionGracePeriodSeconds ?? 0) * 1000 + 1000;
  return { uid, version: resourceVersion, deleted: deleted || undefined };
}

function ownersOf(path: string, value: unknown): Lead[] {
  const { namespace, creationTimestamp, ownerReferences = [] } = (value as Described)?.metadata ?? {};
  const created = Date.parse(creationTimestamp ?? '') || Infinity;
  const scope = namespace === undefined ? NONE : encodeSegment(namespace);
  const direct = ownerReferences
    .filter(({ kind, name }) => POSSIBLE_NAME.test(kind) && POSSIBLE_NAME.test(name))
    .flatMap(({ uid, ...owner }) => subjectsOfOwner(owner, scope).map((subject) => ({ subject, uid, created })));
  // A pod names only its ReplicaSet, but its path names the Deployment.
  const workload = path.startsWith('pod/') ? path.split('/')[3]! : NONE;
  const indirect = `deployment/${scope}/${ANY}/${workload}`;
  const isIndirect = workload !== NONE && direct.every(({ subject }) => subject !== indirect);
  return [
    ...(namespace === undefined ? [] : [{ subject: `namespace/${scope}`, created }]),
    ...(isIndirect ? [{ subject: indirect, created, isIndirect }] : []),
    ...direct,
  ];
}

/** A reference does not say whether its owner lies in a namespace, so a custom owner has two possible subjects. */
function subjectsOfOwner(owner: { apiVersion: string; kind: string; name: string }, scope: string): string[] {
  const { apiVersion, kind, name } = owner;
  const group = apiVersion.includes('/') ? apiVersion.split('/')[0]! : '';
  const segment = encodeSegment(name);
  if (WORKLOAD.test(`${group}/${kind}`)) {
    const workload = kind === 'Deployment' ? segment : encodeSegment(`${kind.toLowerCase()}:${name}`);
    return [`deployment/${scope}/${ANY}/${workload}`];
  }
  if (group === '' && kind === 'Node') return [`node/info/${segment}`];
  if (group === '' && kind === 'Pod') return [`pod/${scope}/${ANY}/${ANY}/${segment}`];
  if (group === '' && Object.hasOwn(CORE_ROOTS, kind)) return [`${CORE_ROOTS[kind]}/${scope}/${segment}`];
  const root = `resource/${encodeSegment(group ? `${kind}.${group}` : kind)}`;
  return [...new Set([scope, NONE])].map((place) => `${root}/${place}/${segment}`);
}
