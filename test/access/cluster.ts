// One cluster with a mirror, for the tests of permissions. All that ada may not see has "hidden" in its name or value,
// or lies in the namespace bank.
import { connect, defineCollection, generateKey } from 'annals';
import type { GatewayOptions } from 'annals/gateway';
import { createClientSet } from 'annals/k8s';
import { startMirror } from 'annals/sync';
import { startControlPlane, startEtcd } from 'annals/testing';
import { vi } from 'vitest';
import * as z from 'zod';
import { caller, serve } from '../gateway/support.ts';
import { bearer, CLIENT, startProvider } from './provider.ts';

const RBAC = 'rbac.authorization.k8s.io';

export const object = (apiVersion: string, kind: string, path: string, body: object = {}) => {
  const [name, namespace] = path.split('/').reverse();
  return { apiVersion, kind, metadata: { name, namespace }, ...body };
};
export const rule = (group: string, resources: string, verbs = 'list', more = {}) => ({
  apiGroups: [group],
  resources: resources.split(' '),
  verbs: verbs.split(' '),
  ...more,
});

/** Binds a role, given as `KIND:NAME`. A path without a namespace makes a ClusterRoleBinding. */
export function binding(path: string, role: string, subject: object) {
  const [kind, name] = role.split(':');
  const body = { roleRef: { apiGroup: RBAC, kind, name }, subjects: [subject] };
  return object(`${RBAC}/v1`, path.includes('/') ? 'RoleBinding' : 'ClusterRoleBinding', path, body);
}

/** A role, and its binding to one subject. */
export function grant(path: string, subject: object, ...rules: object[]) {
  const kind = path.includes('/') ? 'Role' : 'ClusterRole';
  return [object(`${RBAC}/v1`, kind, path, { rules }), binding(path, `${kind}:${path.split('/').at(-1)}`, subject)];
}
export const user = (name: string) => ({ kind: 'User', name: `oidc:${name}@example.com` });
export const group = (name: string) => ({ kind: 'Group', name });

export const configMap = (path: string, colour: string) => object('v1', 'ConfigMap', path, { data: { colour } });
const namespace = (name: string) => object('v1', 'Namespace', name);
const service = (path: string, app: string) =>
  object('v1', 'Service', path, { spec: { selector: { app }, ports: [{ port: 80 }] } });

function workload(kind: string, path: string, replicas: number, container: object = {}) {
  const labels = { app: path.split('/')[1] };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'main', image: 'main:1', ...container }] } };
  return object('apps/v1', kind, path, { spec: { replicas, selector: { matchLabels: labels }, template } });
}

const WITH_SECRETS = {
  env: [{ name: 'DB_PASSWORD', value: 'hidden-password' }],
  envFrom: [{ secretRef: { name: 'login' } }, { configMapRef: { name: 'settings' } }],
};
const flags = defineCollection('flag', { segments: ['namespace', 'name'], schema: z.unknown() });
const plans = defineCollection('hidden-plan', { segments: ['name'], schema: z.unknown() });

export async function startCluster() {
  const [etcd, plane, provider] = await Promise.all([
    startEtcd(),
    startControlPlane({ controllerManager: true, users: [{ name: 'gateway' }] }),
    startProvider(),
  ]);
  const connection = { endpoints: etcd.endpoints, keyring: generateKey(), connectTimeout: 30_000, actor: 'test' };
  const [registry, other] = await Promise.all([connect(connection), connect({ ...connection, prefix: '/other' })]);
  const admin = await createClientSet({ kubeconfig: plane.kubeconfig });
  const own = admin.withImpersonation('gateway');
  const apply = (...items: object[]) =>
    plane.kubectl(['apply', '--server-side', '-f', '-'], {
      input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items: items.flat() }),
    });
  const until = (check: () => Promise<unknown>) => vi.waitUntil(check, { timeout: 90_000, interval: 100 });
  const has = async (path: string) => (await registry.list(path)).items.length > 0;

  const mirror = startMirror(registry, admin, { secrets: 'encrypt' });
  await apply(
    ...['shop', 'hidden-gone'].map(namespace),
    configMap('shop/settings', 'hidden-earlier'),
    configMap('shop/hidden-old', 'red'),
    configMap('hidden-gone/settings', 'red'),
    service('shop/hidden-earlier', 'none'),
    workload('Deployment', 'shop/web', 0, { image: 'hidden-earlier:1', env: [{ name: 'TOKEN', value: 'old-token' }] }),
    grant('hidden-gone/reader', user('ada'), rule('', 'configmaps')),
  );
  await registry.put(flags.key('shop', 'sale'), 'hidden-earlier');
  await registry.put(flags.key('shop', 'hidden-left'), 1);
  await mirror.synced;
  for (const path of ['config/hidden-gone/settings', 'endpoint/shop', 'deployment/shop']) await until(() => has(path));
  const earlier = await registry.resolve();
  const then = new Date().toISOString();
  await registry.transaction((tx) => tx.gap({ paths: ['config/shop/hidden-old'], from: then, to: then, reason: 'x' }));
  await plane.kubectl(['delete', 'namespace', 'shop', 'hidden-gone']);
  await until(async () => !(await has('namespace/shop')));

  await apply(
    ...['shop', 'bank'].map(namespace),
    ...['shop', 'bank'].flatMap((name) => [
      configMap(`${name}/settings`, name === 'shop' ? 'green' : 'hidden-bank'),
      object('v1', 'Secret', `${name}/login`, { stringData: { 'hidden-key': 'hidden-value' } }),
      service(`${name}/web`, 'web'),
      workload('Deployment', `${name}/web`, 1, WITH_SECRETS),
      workload('StatefulSet', `${name}/hidden-db`, 0),
    ]),
    // The role that docs/access.md gives for the gateway.
    grant(
      'gateway',
      { kind: 'User', name: 'gateway' },
      rule('authentication.k8s.io', 'tokenreviews', 'create'),
      rule(RBAC, 'roles rolebindings clusterroles clusterrolebindings'),
      rule('', 'namespaces'),
    ),
    binding('root', 'ClusterRole:cluster-admin', user('root')),
    grant(
      'shop/team',
      user('ada'),
      rule('', 'pods configmaps services'),
      rule('', 'namespaces', 'get'),
      rule('apps', 'deployments'),
      rule('discovery.k8s.io', 'endpointslices'),
      rule('collections.annals', 'flag', 'list create update'),
    ),
  );
  for (const name of ['shop', 'bank']) await until(() => has(`pod/${name}/web`));
  await apply(object('v1', 'Secret', 'shop/login', { stringData: { 'hidden-key': 'hidden-next' } }));
  await registry.put(flags.key('shop', 'sale'), 'now');
  await registry.put(flags.key('bank', 'hidden-flag'), 1);
  await registry.put(plans.key('a'), 1);
  await other.put('test/hidden-elsewhere', 1);
  const now = new Date().toISOString();
  await registry.transaction((tx) => tx.gap({ paths: ['pod'], from: now, to: now, reason: 'hidden-reason' }));

  /** Stands for a second cluster, in which only root has rights. */
  const otherCluster = {
    async request(request: Parameters<ReturnType<typeof own.httpClient>['request']>[0]) {
      const { body } = await own.httpClient().request<any>(request);
      if (request.path.endsWith('bindings')) body.items = body.items.filter(({ metadata }) => metadata.name === 'root');
      return { body };
    },
  };

  return {
    etcd,
    plane,
    provider,
    registry,
    other,
    connection,
    apply,
    /** A revision at which the earlier namespace shop existed. */
    earlier: earlier.rev,
    apiServer: own.httpClient(),
    /** A gateway of both clusters, until the test ends. `as` calls it as NAME@example.com. */
    async serve(options: GatewayOptions = {}) {
      const apiServers = { main: own.httpClient(), 'hidden-cluster': otherCluster };
      const { url } = await serve({
        clusters: { main: registry, 'hidden-cluster': other },
        oidc: { issuer: provider.issuer, ...CLIENT },
        kubernetes: { apiServers, authorize: true, write: true },
        recheckInterval: 500,
        ...options,
      });
      const as = async (name: string, ...groups: string[]) =>
        caller(url, bearer(await provider.jwt({ email: `${name}@example.com`, groups })));
      return { url, as };
    },
    async stop() {
      await mirror[Symbol.asyncDispose]();
      admin.close();
      provider.stop();
      await Promise.all([registry.close(), other.close()]);
      await Promise.all([etcd.stop(), plane.stop()]);
    },
  };
}
