import { type ControlPlane, startControlPlane, startEtcd } from 'annals/testing';
import { afterAll, beforeAll, expect } from 'vitest';
import { type ClientSet, createClientSet } from '../../../src/k8s/index.ts';
import { filter } from '../../../src/keys/index.ts';
import { connect, type Registry } from '../../../src/store/index.ts';
import { type Mirror, restore, startMirror } from '../../../src/sync/index.ts';
import { run } from '../../support/cli.ts';
import { configMap, namespaceNamed, yaml } from '../apply/fixtures.ts';

// A file that imports this gets a control plane with its controllers, and a mirror of it.

export let etcd: Awaited<ReturnType<typeof startEtcd>>;
let cluster: ControlPlane;
export let clients: ClientSet;
export let registry: Registry;
let mirror: Mirror;

beforeAll(async () => {
  [etcd, cluster] = await Promise.all([startEtcd(), startControlPlane()]);
  clients = await createClientSet({ kubeconfig: cluster.kubeconfig });
  registry = await connect({ endpoints: etcd.endpoints });
  mirror = startMirror(registry, clients);
  await mirror.synced;
}, 180_000);

afterAll(async () => {
  await mirror?.stop();
  await registry?.close();
  clients?.close();
  await Promise.all([etcd?.stop(), cluster?.stop()]);
});

export const SLOWLY = { timeout: 90_000, interval: 200 };

export const annals = (line: string) =>
  run(line.split(' '), { env: { ANNALS_ENDPOINTS: etcd.endpoints.join(','), KUBECONFIG: cluster.kubeconfig } });

/** A new namespace with these objects in it, as kubectl applies them. */
export async function createPlace(namespace: string, objects: object[] | string = [configMap('first')]) {
  const kubectl = (line: string, input?: string) => cluster.kubectl([...line.split(' '), '-n', namespace], { input });
  const put = (more: object[] | string) => kubectl('apply -f -', typeof more === 'string' ? more : yaml(...more));
  const api = (type: string) => clients.dynamic().resource<any>(type, namespace);
  const selection = filter.inNamespace(namespace);
  await clients.dynamic().resource('ns').create(namespaceNamed(namespace));
  await expect.poll(() => api('sa').find('default'), SLOWLY).toBeDefined();
  await put(objects);

  /** The present revision, once the mirror has these kinds as the cluster has them. */
  async function settled(kinds = 'cm,secret,svc,deploy,sa') {
    const version = ({ kind, metadata }) => `${kind}/${metadata.name}@${metadata.resourceVersion}`;
    let rev = 0;
    const lacking = async () => {
      const { items } = JSON.parse(await kubectl(`get ${kinds} -o json`));
      const listed = await registry.list('');
      const stored = listed.items.flatMap(({ value }: any) => (value.metadata ? version(value) : []));
      rev = listed.rev;
      return items.map(version).filter((each) => !stored.includes(each));
    };
    await expect.poll(lacking, SLOWLY).toEqual([]);
    return rev;
  }

  /** Ends a Job's pod, as a kubelet would. */
  async function finish(job: string) {
    const running = async () => (await api('pod').list({ labelSelector: `job-name=${job}` })).items[0];
    await expect.poll(async () => (await running())?.status.phase, SLOWLY).toBe('Running');
    await api('pod').patch(
      (await running()).metadata.name,
      { status: { phase: 'Succeeded' } },
      { subresource: 'status' },
    );
    await kubectl(`wait --for=condition=Complete job/${job} --timeout=90s`);
  }

  async function destroy() {
    await kubectl(`delete ns ${namespace} --wait=false`);
    await expect.poll(() => registry.get(`namespace/${namespace}`), SLOWLY).toBeUndefined();
  }

  const back = (to: number | Date, options = {}) => restore(registry, clients, { selection, to, ...options });
  return { kubectl, put, api, settled, finish, destroy, back };
}
