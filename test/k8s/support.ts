import { type ClientSet, createClientSet, type CrdSchema, type CustomResourceDefinition } from 'annals/k8s';
import { type ControlPlane, type ControlPlaneOptions, startControlPlane } from 'annals/testing';
import { afterAll, beforeAll } from 'vitest';

/** One API server for the file, with no controllers: tests write status themselves. */
export function useCluster(options: ControlPlaneOptions = {}) {
  let count = 0;
  const cluster = {
    plane: undefined as unknown as ControlPlane,
    clients: undefined as unknown as ClientSet,
    /** A client for `type` in a namespace of its own. */
    async fresh(type = 'configmaps') {
      const name = `test-${++count}`;
      const dynamic = cluster.clients.dynamic();
      await dynamic.resource('ns').create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
      return dynamic.resource<any>(type, name);
    },
  };
  beforeAll(async () => {
    cluster.plane = await startControlPlane({ controllerManager: false, kubeletStandIn: false, ...options });
    cluster.clients = await createClientSet({ kubeconfig: cluster.plane.kubeconfig });
  });
  afterAll(async () => {
    cluster.clients?.close();
    await cluster.plane?.stop();
  });
  return cluster;
}

export const configMap = (name: string, data = {}, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, ...metadata },
  data,
});

export const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));

export const failure = (work: Promise<unknown>): Promise<any> =>
  work.then(
    () => Promise.reject(new Error('Expected a rejection.')),
    (error) => error,
  );

/** A CRD whose first version is the stored one. */
export function crdOf(kind: string, spec: CrdSchema, versions = ['v1']): CustomResourceDefinition {
  const plural = `${kind.toLowerCase()}s`;
  const status = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.example.com` },
    spec: {
      group: 'example.com',
      scope: 'Namespaced',
      names: { kind, plural },
      versions: versions.map((name, index) => ({
        name,
        served: true,
        storage: index === 0,
        subresources: { status: {} },
        schema: {
          openAPIV3Schema: {
            type: 'object',
            properties: { spec: { type: 'object', ...structuredClone(spec) }, status },
          },
        },
      })),
    },
  };
}
