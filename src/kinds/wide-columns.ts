import type { PrinterColumn } from '../events/index.ts';
import { fieldAt } from '../text/index.ts';
import { EVENTS } from './cluster-events.ts';
import { columnsOf, eachAt, joined, type KindColumn, POD_TEMPLATES, selectorText } from './columns.ts';
import { printerCell } from './printer-columns.ts';
import { RBAC } from './relations.ts';
import { conditionAt, labelsOf, listAt, textAt } from './values.ts';

/** A column of a wide table. */
export type WideColumn = Pick<KindColumn, 'heading' | 'text'>;

type Texts = Readonly<Record<string, (object: unknown) => string>>;

const field = (path: string) => (object: unknown) => textAt(object, path);

const ofContainers = (name: string) => (workload: unknown) =>
  joined(POD_TEMPLATES.flatMap((spec) => eachAt(workload, `${spec}.containers`, name)));

const plainSelector = (object: unknown): string => selectorText({ matchLabels: fieldAt(object, 'spec.selector') });

const TEMPLATE: Texts = {
  CONTAINERS: ofContainers('name'),
  IMAGES: ofContainers('image'),
  SELECTOR: (workload) => selectorText(fieldAt(workload, 'spec.selector')),
};

const BINDING: Texts = {
  USERS: subjects('User'),
  GROUPS: subjects('Group'),
  SERVICEACCOUNTS: subjects('ServiceAccount'),
};

/** What `kubectl get -o wide` adds to each table. A node's columns read the whole node, with its status. */
const WIDE: Readonly<Record<string, Texts>> = {
  pod: { 'NOMINATED NODE': field('status.nominatedNodeName'), 'READINESS GATES': readinessGates },
  deployment: TEMPLATE,
  service: { SELECTOR: plainSelector },
  volume: { VOLUMEMODE: field('spec.volumeMode') },
  'node/info': {
    ROLES: roles,
    VERSION: field('status.nodeInfo.kubeletVersion'),
    'INTERNAL-IP': address('InternalIP'),
    'EXTERNAL-IP': address('ExternalIP'),
    'OS-IMAGE': field('status.nodeInfo.osImage'),
    'KERNEL-VERSION': field('status.nodeInfo.kernelVersion'),
    'CONTAINER-RUNTIME': field('status.nodeInfo.containerRuntimeVersion'),
  },
  [EVENTS]: { SUBOBJECT: field('involvedObject.fieldPath'), SOURCE: eventSource },
  'resource/PersistentVolume': { VOLUMEMODE: field('spec.volumeMode') },
  'resource/ReplicaSet.apps': TEMPLATE,
  'resource/ReplicationController': { ...TEMPLATE, SELECTOR: plainSelector },
  [`resource/RoleBinding.${RBAC}`]: BINDING,
  [`resource/ClusterRoleBinding.${RBAC}`]: BINDING,
};

/** All the columns of a collection, or of one kind under `resource`. Undefined if it has none. */
export function wideColumnsOf(table: string, printer: readonly PrinterColumn[] = []): WideColumn[] | undefined {
  const usual = columnsOf(table, printer);
  const added: WideColumn[] = [
    ...Object.entries(Object.hasOwn(WIDE, table) ? WIDE[table]! : {}).map(([heading, text]) => ({ heading, text })),
    ...printer
      .filter(({ wide }) => wide)
      .map((column): WideColumn => ({
        heading: column.name.toUpperCase(),
        text: (object, _, now = Date.now()) => printerCell(column, object, now),
      })),
  ];
  return usual && [...usual.filter(({ heading }) => added.every((other) => other.heading !== heading)), ...added];
}

function readinessGates(pod: unknown): string {
  const gates = eachAt(pod, 'spec.readinessGates', 'conditionType');
  return gates.length > 0 ? `${gates.filter((type) => conditionAt(pod, type) === 'True').length}/${gates.length}` : '';
}

function roles(node: unknown): string {
  const named = [...labelsOf(node)].map(([name, value]) =>
    name === 'kubernetes.io/role' ? value : /^node-role\.kubernetes\.io\/(.*)/.exec(name)?.[1],
  );
  return joined([...new Set(named.filter((role) => role !== undefined))].sort());
}

function address(type: string): (node: unknown) => string {
  return (node) =>
    textAt(
      listAt(node, 'status.addresses').find((each) => textAt(each, 'type') === type),
      'address',
    );
}

function subjects(kind: string): (binding: unknown) => string {
  const nameOf = (subject: unknown): string =>
    (kind === 'ServiceAccount' ? `${textAt(subject, 'namespace')}/` : '') + textAt(subject, 'name');
  return (binding) =>
    listAt(binding, 'subjects')
      .filter((subject) => textAt(subject, 'kind') === kind)
      .map(nameOf)
      .join(', ');
}

function eventSource(event: unknown): string {
  const component = textAt(event, 'source.component') || textAt(event, 'reportingComponent');
  return [component, textAt(event, 'source.host') || textAt(event, 'reportingInstance')].filter(Boolean).join(', ');
}
