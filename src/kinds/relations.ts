import type { ObjectName, Relation } from '../events/index.ts';
import { decodeSegment, encodeSegment, nameOf, NONE } from '../keys/path.ts';
import { meetsRequirement } from '../query/evaluate.ts';
import { fieldAt, isFields } from '../text/index.ts';
import { labelsOfPath, pathOfKind, rootOf } from './names.ts';
import { listAt, textAt } from './values.ts';

/** An object that another one names in its spec. */
export interface Reference {
  path: string;
  relation: Relation;
  /** It is a Secret with which images are pulled. */
  pullsImages?: true;
}

/** An object's owner, as the object names it. */
export interface Owner {
  kind: string;
  group: string;
  name: string;
}

/** The API group of roles and their bindings. */
export const RBAC = 'rbac.authorization.k8s.io';

const CONFIG_FIELDS = ['configMap.name', 'configMapRef.name', 'valueFrom.configMapKeyRef.name'];
const SECRET_FIELDS = [
  'secret.secretName',
  'secret.name',
  'secretRef.name',
  'valueFrom.secretKeyRef.name',
  'csi.nodePublishSecretRef.name',
];
/** Every pod mounts this ConfigMap, which the cluster keeps by itself. */
const CLUSTER_CERTIFICATE = 'kube-root-ca.crt';

/** The object at a path. */
export function objectNameOf(key: string): ObjectName {
  const root = rootOf(key);
  if (root.startsWith('node/')) return { key: key.replace(root, 'node/info'), kind: 'Node', name: nameOf(key) };
  const { kind = 'Endpoints', name = nameOf(key) } = labelsOfPath(key, undefined);
  const rest = key.slice(root.length + 1).split('/');
  const namespace = rest.length > 1 ? rest[root === 'resource' ? 1 : 0] : NONE;
  return { key, kind, name, ...(namespace !== NONE && { namespace: decodeSegment(namespace!) }) };
}

/** The part of an object that describes its pods: a workload's template, or a pod itself. */
export function podTemplateOf(path: string, value: unknown): unknown {
  if (path.startsWith('pod/')) return value;
  if (!path.startsWith('deployment/')) return undefined;
  return fieldAt(value, 'spec.template') ?? fieldAt(value, 'spec.jobTemplate.spec.template');
}

export function ownersOf(value: unknown): Owner[] {
  return listAt(value, 'metadata.ownerReferences').map((owner) => ({
    kind: textAt(owner, 'kind'),
    group: textAt(owner, 'apiVersion').split('/').at(-2) ?? '',
    name: textAt(owner, 'name'),
  }));
}

/** The objects that a pod, a workload, an Ingress or a role binding names. One may come more than once. */
export function referencesOf(path: string, value: unknown): Reference[] {
  const { kind, namespace } = objectNameOf(path);
  const within = namespace === undefined ? NONE : encodeSegment(namespace);
  const named = (relation: Relation, under: string, holders: unknown[], fields: string[]): Reference[] =>
    holders
      .flatMap((holder) => fields.map((field) => textAt(holder, field)))
      .filter((name) => name !== '' && name !== CLUSTER_CERTIFICATE)
      .map((name) => ({ path: `${under}/${encodeSegment(name)}`, relation }));
  if (kind === 'RoleBinding' || kind === 'ClusterRoleBinding') {
    const role = textAt(value, 'roleRef.kind') === 'Role' ? `Role.${RBAC}/${within}` : `ClusterRole.${RBAC}/${NONE}`;
    return named('role', `resource/${role}`, [value], ['roleRef.name']);
  }
  if (kind === 'Ingress') {
    const routes = [
      fieldAt(value, 'spec'),
      ...listAt(value, 'spec.rules').flatMap((rule) => listAt(rule, 'http.paths')),
    ];
    return [
      ...named('service', `service/${within}`, routes, ['backend.service.name', 'defaultBackend.service.name']),
      ...named('secret', `secret/${within}`, listAt(value, 'spec.tls'), ['secretName']),
    ];
  }
  const spec = fieldAt(podTemplateOf(path, value), 'spec');
  if (spec === undefined) return [];
  const volumes = listAt(spec, 'volumes');
  const containers = [...listAt(spec, 'initContainers'), ...listAt(spec, 'containers')];
  const sources = [
    ...volumes,
    ...volumes.flatMap((volume) => listAt(volume, 'projected.sources')),
    ...containers.flatMap((container) => [...listAt(container, 'env'), ...listAt(container, 'envFrom')]),
  ];
  const account = { name: textAt(spec, 'serviceAccountName') || 'default' };
  const pullSecrets = named('secret', `secret/${within}`, listAt(spec, 'imagePullSecrets'), ['name']);
  return [
    ...named('config', `config/${within}`, sources, CONFIG_FIELDS),
    ...named('secret', `secret/${within}`, sources, SECRET_FIELDS),
    ...pullSecrets.map((secret) => ({ ...secret, pullsImages: true as const })),
    ...named('claim', `volume/${within}`, volumes, ['persistentVolumeClaim.claimName']),
    ...named('service-account', `${pathOfKind({ kind: 'ServiceAccount', group: '' })}/${within}`, [account], ['name']),
    ...named('node', 'node/info', [spec], ['nodeName']),
  ];
}

/** Whether a selector with `matchLabels` and `matchExpressions` selects these labels. An empty one selects all. */
export function selects(selector: unknown, labels: ReadonlyMap<string, string>): boolean {
  if (!isFields(selector)) return false;
  const meets = (expression: unknown): boolean => {
    const [key, operator] = [textAt(expression, 'key'), textAt(expression, 'operator')];
    const [negated, values] = [operator.includes('Not'), listAt(expression, 'values').map(String)];
    return meetsRequirement(labels.get(key), { type: operator.endsWith('In') ? 'in' : 'exists', key, negated, values });
  };
  return (
    Object.entries(selector.matchLabels ?? {}).every(([key, label]) => labels.get(key) === label) &&
    listAt(selector, 'matchExpressions').every(meets)
  );
}

/** Whether a role binding gives its role to a service account, by name or as one of its namespace's accounts. */
export function bindsAccount(binding: unknown, { name, namespace }: ObjectName): boolean {
  const aliases = [`system:serviceaccount:${namespace}:${name}`, `system:serviceaccounts:${namespace}`];
  return listAt(binding, 'subjects').some((subject) => {
    if (textAt(subject, 'kind') !== 'ServiceAccount') return aliases.includes(textAt(subject, 'name'));
    const within = textAt(subject, 'namespace') || textAt(binding, 'metadata.namespace');
    return textAt(subject, 'name') === name && within === namespace;
  });
}
