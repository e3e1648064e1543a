import { dump } from 'js-yaml';
import type { ApplyResult } from '../../../src/sync/index.ts';

export const yaml = (...objects: object[]) => objects.map((object) => dump(object)).join('---\n');

export const configMap = (name: string, data: object = { colour: 'red' }, metadata: object = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, ...metadata },
  data,
});

export const secret = (stringData: object) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name: 'db' },
  stringData,
});

export const namespaceNamed = (name: string) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });

export const service = (name: string, port = 80) => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name },
  spec: { selector: { app: name }, ports: [{ port }] },
});

export const deployment = (spec: object = {}, image = 'web:1') => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'web' },
  spec: {
    ...spec,
    selector: { matchLabels: { app: 'web' } },
    template: { metadata: { labels: { app: 'web' } }, spec: { containers: [{ name: 'web', image }] } },
  },
});

export const job = (name: string) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name },
  spec: { template: { spec: { restartPolicy: 'Never', containers: [{ name: 'main', image: 'job:1' }] } } },
});

export const crd = (group: string, properties: object = { size: { type: 'integer' } }) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `widgets.${group}` },
  spec: {
    group,
    scope: 'Namespaced',
    names: { kind: 'Widget', plural: 'widgets' },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', properties: { spec: { type: 'object', properties } } } },
      },
    ],
  },
});

export const widget = (group: string, spec: object = { size: 1 }) => ({
  apiVersion: `${group}/v1`,
  kind: 'Widget',
  metadata: { name: 'one' },
  spec,
});

/** Each object's action, by `Kind/name`. */
export const actions = ({ objects }: ApplyResult) =>
  Object.fromEntries(objects.map(({ kind, name, action }) => [`${kind}/${name}`, action]));
