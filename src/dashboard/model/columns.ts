import type { CollectionInfo, Entry, ViewOptions } from '../../client/index.ts';
import { NONE } from '../../keys/path.ts';
import { printJson } from '../../text/index.ts';
import { replicasOf } from './health.ts';
import { readable, TREE_KINDS } from './scope.ts';
import { listAt, numberAt, textAt } from './value.ts';

/** A column of the table, beside the name, status, labels and age that all records have. */
export interface Column {
  title: string;
  /** The least width in pixels, and the share of any room beyond. */
  width: [least: number, share: number];
  text: (entry: Entry) => string;
}

const COMMON_FIELDS = [
  'kind',
  'metadata.labels',
  'metadata.creationTimestamp',
  'metadata.deletionTimestamp',
  'status.phase',
  'status.conditions.type',
  'status.conditions.status',
];

/** What the tree and its collections' tables read of a value. */
export const TREE_OPTIONS: ViewOptions = {
  aliases: true,
  fields: [
    ...COMMON_FIELDS,
    ...['nodeName', 'containers.image', 'template.spec.containers.image', 'replicas', 'suspend'].map(
      (f) => `spec.${f}`,
    ),
    ...['type', 'clusterIP', 'ports.port'].map((field) => `spec.${field}`),
    ...['reason', 'replicas', 'readyReplicas', 'updatedReplicas'].map((field) => `status.${field}`),
    ...['numberReady', 'desiredNumberScheduled', 'containerStatuses.restartCount'].map((field) => `status.${field}`),
    ...['containerStatuses.state', 'initContainerStatuses.state'].map((field) => `status.${field}`),
  ],
};

const OBJECT_OPTIONS: ViewOptions = { fields: COMMON_FIELDS };
const WHOLE_VALUES: ViewOptions = {};
const HOLDS_OBJECTS = /^(config|secret|volume|route|endpoint|resource|network|(node|ingress)\/info|manifest\/.*)$/;
const PREVIEW_LENGTH = 200;

/** What the table reads of another collection: Kubernetes objects are large, and it shows little of them. */
export function optionsFor(root: string): ViewOptions {
  return HOLDS_OBJECTS.test(root) ? OBJECT_OPTIONS : WHOLE_VALUES;
}

function field(title: string, path: string, least: number, share = 0): Column {
  return { title, width: [least, share], text: ({ value }) => textAt(value, path) };
}

function images(path: string): Column {
  const shortName = (container: unknown): string => textAt(container, 'image').replace(/^.*\//, '');
  return { title: 'Image', width: [180, 2], text: ({ value }) => listAt(value, path).map(shortName).join(', ') };
}

function restarts({ value }: Entry): string {
  const counts = listAt(value, 'status.containerStatuses').map((container) => numberAt(container, 'restartCount'));
  return String(counts.reduce((sum, count) => sum + count, 0));
}

function ready({ value }: Entry): string {
  const { ready, wanted } = replicasOf(value);
  return textAt(value, 'kind').endsWith('Job') ? '' : `${ready}/${wanted}`;
}

function ports({ value }: Entry): string {
  const numbers = listAt(value, 'spec.ports').map((port) => textAt(port, 'port'));
  return numbers.join(', ');
}

function preview({ value, withheld }: Entry): string {
  return withheld ? 'withheld' : printJson(value).slice(0, PREVIEW_LENGTH);
}

const OWN_COLUMNS = new Map<string, Column[]>([
  [
    'pod',
    [
      images('spec.containers'),
      { title: 'Restarts', width: [80, 0], text: restarts },
      field('Node', 'spec.nodeName', 100, 1),
    ],
  ],
  [
    'deployment',
    [
      { title: 'Ready', width: [70, 0], text: ready },
      images('spec.template.spec.containers'),
      field('Kind', 'kind', 110),
    ],
  ],
  [
    'service',
    [
      field('Type', 'spec.type', 120),
      field('Cluster IP', 'spec.clusterIP', 120),
      { title: 'Ports', width: [90, 1], text: ports },
    ],
  ],
  ['namespace', []],
]);

/** A collection's columns, the most telling first. `scoped` says that all rows are of one namespace. */
export function columnsOf({ root, segments }: CollectionInfo, scoped: boolean): Column[] {
  const offset = root.split('/').length;
  const places = segments.slice(0, -1).flatMap((name, index): Column[] => {
    if (name === 'namespace' ? scoped : TREE_KINDS.includes(root)) return [];
    const text = ({ key }: Entry): string => readable(key.split('/')[offset + index] ?? NONE);
    return [{ title: name.charAt(0).toUpperCase() + name.slice(1), width: [110, 1], text }];
  });
  const value: Column[] = HOLDS_OBJECTS.test(root) ? [] : [{ title: 'Value', width: [160, 5], text: preview }];
  const author: Column = { title: 'Changed by', width: [130, 1], text: (entry) => entry.manager ?? entry.actor ?? '' };
  return [...places, ...(OWN_COLUMNS.get(root) ?? [...value, author])];
}
