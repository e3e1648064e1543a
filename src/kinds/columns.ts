import type { ObjectHealth, PrinterColumn } from '../events/index.ts';
import { fieldAt } from '../text/index.ts';
import { EVENT_FIELDS, EVENTS, objectOfEvent, readEvent } from './cluster-events.ts';
import { healthOf, replicasOf } from './health.ts';
import { rootOf, tableOf } from './names.ts';
import { summarizePod } from './pods.ts';
import { printerCell, printerField } from './printer-columns.ts';
import { RBAC } from './relations.ts';
import { listAt, numberAt, textAt } from './values.ts';

/** A column of a collection's table. Where kubectl has the same column, the two have the same text. */
export interface KindColumn {
  heading: string;
  /** The fields that `text` reads, beyond those that the collection's health reads. */
  fields: string[];
  /** The empty string stands for no value. */
  text: (value: unknown, health: ObjectHealth, now?: number) => string;
  /** The column is only for tables with room to spare. {@link cellsOf} leaves it out. */
  wide?: true;
}

const BALANCERS = 'status.loadBalancer.ingress';
/** Where a workload has the spec of its pods. */
export const POD_TEMPLATES = ['spec.template.spec', 'spec.jobTemplate.spec.template.spec'];
const STATUS = column('STATUS', [], (_, health) => health.label);

/** Many kinds under `resource` have a STATUS of their own, so the health that Annals sees has another heading. */
const HEALTH = { ...STATUS, heading: 'HEALTH' };
const ROLE = reference('ROLE', 'roleRef');

const COLUMNS: Readonly<Record<string, readonly KindColumn[]>> = {
  namespace: [STATUS],
  pod: [
    column('READY', [], (pod) => summarizePod(pod).ready),
    STATUS,
    column('RESTARTS', [], (pod) => String(summarizePod(pod).restarts)),
    { ...images(['spec']), wide: true },
    field('IP', 'status.podIP'),
    field('NODE', 'spec.nodeName'),
  ],
  deployment: [
    column('READY', ['spec.completions', 'spec.parallelism', 'status.succeeded'], workloadProgress),
    STATUS,
    images(POD_TEMPLATES),
    { ...field('KIND', 'kind'), wide: true },
  ],
  service: [
    field('TYPE', 'spec.type'),
    field('CLUSTER-IP', 'spec.clusterIP'),
    column('EXTERNAL-IP', ['spec.type', 'spec.externalName', 'spec.externalIPs', BALANCERS], externalAddresses),
    list('PORTS', 'spec.ports', servicePort),
  ],
  endpoint: [
    column('READY', ['endpoints.conditions.ready'], readyEndpoints),
    list('ADDRESSES', 'endpoints', endpointSockets),
  ],
  config: [keyCount('data', 'binaryData')],
  secret: [field('TYPE', 'type'), keyCount('data', 'stringData')],
  volume: [
    STATUS,
    field('VOLUME', 'spec.volumeName'),
    column('CAPACITY', ['spec.volumeName', 'status.capacity.storage'], claimCapacity),
    column('CLASS', ['metadata.annotations', 'spec.storageClassName'], storageClass),
  ],
  route: [
    field('CLASS', 'spec.ingressClassName'),
    column('HOSTS', ['spec.rules.host'], (route) => joined(eachAt(route, 'spec.rules', 'host')) || '*'),
    column('ADDRESS', [BALANCERS], (route) => joined(balancerAddresses(route))),
  ],
  'ingress/info': [field('CONTROLLER', 'spec.controller')],
  'node/info': [STATUS, field('POD-CIDR', 'spec.podCIDR')],
  'node/status': [
    STATUS,
    list('CONDITIONS', 'conditions', (each) => (textAt(each, 'status') === 'True' ? textAt(each, 'type') : '')),
    list('ADDRESSES', 'addresses', (each) => textAt(each, 'address')),
  ],
  network: [list('CIDRS', 'spec.cidrs', String)],
  resource: [HEALTH],
  [EVENTS]: [
    column('TYPE', EVENT_FIELDS, (event) => readEvent(event).type),
    field('REASON', 'reason'),
    column('OBJECT', [], (event) => objectOfEvent(readEvent(event))),
    column('COUNT', [], (event) => String(readEvent(event).count)),
    column('MESSAGE', [], (event) => readEvent(event).message),
  ],
  'resource/ReplicaSet.apps': [
    count('DESIRED', 'spec.replicas'),
    count('CURRENT', 'status.replicas'),
    count('READY', 'status.readyReplicas'),
    HEALTH,
  ],
  'resource/HorizontalPodAutoscaler.autoscaling': [
    reference('REFERENCE', 'spec.scaleTargetRef'),
    field('MINPODS', 'spec.minReplicas'),
    field('MAXPODS', 'spec.maxReplicas'),
    count('REPLICAS', 'status.currentReplicas'),
    HEALTH,
  ],
  'resource/PodDisruptionBudget.policy': [
    field('MIN AVAILABLE', 'spec.minAvailable'),
    field('MAX UNAVAILABLE', 'spec.maxUnavailable'),
    count('ALLOWED DISRUPTIONS', 'status.disruptionsAllowed'),
  ],
  'resource/NetworkPolicy.networking.k8s.io': [
    column('POD-SELECTOR', ['spec.podSelector'], (policy) => selectorText(fieldAt(policy, 'spec.podSelector'))),
  ],
  [`resource/RoleBinding.${RBAC}`]: [ROLE],
  [`resource/ClusterRoleBinding.${RBAC}`]: [ROLE],
};

/**
 * The columns of a collection, or of one kind under `resource`, the most telling first. Undefined if there are none.
 * `printer` are the columns that a custom kind's definition gives it.
 */
export function columnsOf(table: string, printer: readonly PrinterColumn[] = []): readonly KindColumn[] | undefined {
  const name = [table, rootOf(table)].find((candidate) => Object.hasOwn(COLUMNS, candidate));
  const own = name === undefined ? undefined : COLUMNS[name];
  const custom = printer
    .filter(({ wide }) => !wide)
    .map((each) =>
      column(each.name.toUpperCase(), printerField(each), (value, _, now = Date.now()) =>
        printerCell(each, value, now),
      ),
    );
  return own && [...custom, ...own.filter(({ heading }) => !custom.some((each) => each.heading === heading))];
}

/** What a record's cells depend on, beside its value. */
interface CellContext {
  /** As for `healthOf`. */
  companion?: ObjectHealth | undefined;
  /** As for {@link columnsOf}. */
  printer?: readonly PrinterColumn[] | undefined;
  /** The time up to which ages count, in milliseconds. */
  now?: number;
}

/** A record's cells, by heading. Undefined if its collection has no columns. */
export function cellsOf(
  path: string,
  value: unknown,
  { companion, printer, now }: CellContext = {},
): Record<string, string> | undefined {
  const columns = columnsOf(tableOf(path), printer)?.filter(({ wide }) => !wide);
  if (!columns || value === undefined) return undefined;
  const health = healthOf(path, value, companion);
  return Object.fromEntries(columns.map(({ heading, text }) => [heading, text(value, health, now)]));
}

function column(heading: string, fields: string[], text: KindColumn['text']): KindColumn {
  return { heading, fields, text };
}

function field(heading: string, path: string): KindColumn {
  return column(heading, [path], (value) => textAt(value, path));
}

/** A number that the API server leaves out when it is 0. */
function count(heading: string, path: string): KindColumn {
  return column(heading, [path], (value) => String(numberAt(value, path)));
}

function reference(heading: string, path: string): KindColumn {
  return column(heading, [path], (value) => `${textAt(value, `${path}.kind`)}/${textAt(value, `${path}.name`)}`);
}

function list(heading: string, path: string, describe: (item: unknown) => string | string[]): KindColumn {
  return column(heading, [path], (value) => joined(listAt(value, path).flatMap(describe)));
}

function images(podSpecs: string[]): KindColumn {
  const fields = podSpecs.map((spec) => `${spec}.containers.image`);
  return column('IMAGES', fields, (value) =>
    joined(podSpecs.flatMap((spec) => eachAt(value, `${spec}.containers`, 'image'))),
  );
}

function keyCount(...maps: string[]): KindColumn {
  return column('DATA', maps, (value) => String(maps.flatMap((map) => Object.keys(fieldAt(value, map) ?? {})).length));
}

/** One field of each item of a list. */
export function eachAt(value: unknown, path: string, name: string): string[] {
  return listAt(value, path).map((item) => textAt(item, name));
}

/** The texts among these items that are not empty, with commas between them. */
export function joined(items: readonly unknown[]): string {
  return items.filter((item) => typeof item === 'string' && item !== '').join(',');
}

/** A workload's ready pods, or a Job's completions. */
function workloadProgress(workload: unknown): string {
  const replicas = replicasOf(workload);
  if (replicas) return `${replicas.ready}/${replicas.wanted}`;
  if (textAt(workload, 'kind') !== 'Job') return '';
  // A Job without `completions` is done when any one of its parallel pods succeeds.
  const parallelism = numberAt(workload, 'spec.parallelism');
  const wanted = textAt(workload, 'spec.completions') || (parallelism > 1 ? `1 of ${parallelism}` : '1');
  return `${numberAt(workload, 'status.succeeded')}/${wanted}`;
}

function balancerAddresses(value: unknown): string[] {
  return [...new Set(listAt(value, BALANCERS).map((each) => textAt(each, 'ip') || textAt(each, 'hostname')))].sort();
}

function externalAddresses(service: unknown): string {
  const type = textAt(service, 'spec.type');
  if (type === 'ExternalName') return textAt(service, 'spec.externalName');
  const addresses = joined([...balancerAddresses(service), ...listAt(service, 'spec.externalIPs')]);
  return addresses || (type === 'LoadBalancer' ? '<pending>' : '');
}

function servicePort(port: unknown): string {
  const numbers = [textAt(port, 'port'), textAt(port, 'nodePort')].filter(Boolean);
  return `${numbers.join(':')}/${textAt(port, 'protocol') || 'TCP'}`;
}

function readyEndpoints(record: unknown): string {
  const states = eachAt(record, 'endpoints', 'conditions.ready');
  return `${states.filter((ready) => ready !== 'false').length}/${states.length}`;
}

/** Each address of an endpoint, with each of its ports. */
function endpointSockets(endpoint: unknown): string[] {
  const ports = [...new Set(eachAt(endpoint, 'ports', 'port'))].filter(Boolean);
  const addresses = listAt(endpoint, 'addresses').map(String);
  if (ports.length === 0) return addresses;
  return addresses.flatMap((host) => ports.map((port) => `${host.includes(':') ? `[${host}]` : host}:${port}`));
}

function claimCapacity(claim: unknown): string {
  return textAt(claim, 'status.capacity.storage') || (textAt(claim, 'spec.volumeName') && '0');
}

/** Older claims name their class in an annotation, which Kubernetes still prefers to the field. */
function storageClass(claim: unknown): string {
  const annotations = fieldAt(claim, 'metadata.annotations') as Record<string, string> | undefined;
  return annotations?.['volume.beta.kubernetes.io/storage-class'] ?? textAt(claim, 'spec.storageClassName');
}

/** A label selector as kubectl prints it, with its requirements in the order of their keys. */
export function selectorText(selector: unknown): string {
  const labels = Object.entries(fieldAt(selector, 'matchLabels') ?? {}).map(
    (pair) => [pair[0], pair.join('=')] as const,
  );
  const expressions = listAt(selector, 'matchExpressions').map((each) => {
    const [key, operator] = [textAt(each, 'key'), textAt(each, 'operator').toLowerCase()];
    if (operator.includes('exist')) return [key, operator === 'exists' ? key : `!${key}`] as const;
    return [key, `${key} ${operator} (${joined(listAt(each, 'values').map(String).sort())})`] as const;
  });
  return joined([...labels, ...expressions].sort(([a], [b]) => Number(a > b) - Number(a < b)).map(([, text]) => text));
}
