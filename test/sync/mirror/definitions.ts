import { servers } from './support.ts';

const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };

/** A CustomResourceDefinition whose objects may hold anything. Its first version is the one that is stored. */
export function definition(
  kind: string,
  group: string,
  { names = {}, versions = [{ name: 'v1' }] as object[], scope = 'Namespaced' } = {},
) {
  const plural = `${kind.toLowerCase()}s`;
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope,
      names: { kind, plural, ...names },
      versions: versions.map((version, at) => ({ served: true, storage: at === 0, schema, ...version })),
    },
  };
}

/** Installs or changes a definition, and waits until the cluster serves it. */
export async function install(crd: ReturnType<typeof definition>) {
  await servers.cluster.kubectl(['apply', '-f', '-'], { input: JSON.stringify(crd) });
  await servers.cluster.kubectl(['wait', '--for', 'condition=Established', `crd/${crd.metadata.name}`]);
}
