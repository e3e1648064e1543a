import { type ControlPlane, startControlPlane } from 'annals/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';

let cluster: ControlPlane;
beforeAll(async () => {
  cluster = await startControlPlane({ users: [{ name: 'reader', groups: ['team-a', 'team-b'] }] });
});
afterAll(() => cluster?.stop());

const kubectl = (command: string) => cluster.kubectl(command.split(' '));
const read = async (what: string) => JSON.parse(await kubectl(`get ${what} -o json`));
const phaseOf = async (pod: string) => (await read(`pod ${pod}`)).status.phase;

test('a Deployment becomes available, its Service gets endpoints, and its pods go with it', async ({ skip }) => {
  skip(!cluster.hasControllerManager, 'needs kube-controller-manager');
  await kubectl('create deployment web --image=web --replicas=3');
  await kubectl('expose deployment web --port=80');
  await kubectl('rollout status deployment web --timeout=60s');
  const addresses = (await read('pods -l app=web')).items.map((pod) => pod.status.podIP);
  expect(new Set(addresses).size).toBe(3);
  const readyEndpoints = async () =>
    (await read('endpointslices -l kubernetes.io/service-name=web')).items
      .flatMap((slice) => slice.endpoints ?? [])
      .flatMap((endpoint) => (endpoint.conditions.ready ? endpoint.addresses : []));
  await expect.poll(readyEndpoints).toEqual(expect.arrayContaining(addresses));

  await kubectl('delete deployment web');
  await expect.poll(() => kubectl('get pods -l app=web -o name')).toBe('');
});

test('a DaemonSet gets a pod on the one node', async ({ skip }) => {
  skip(!cluster.hasControllerManager, 'needs kube-controller-manager');
  const labels = { app: 'agent' };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'agent', image: 'agent' }] } };
  const spec = { selector: { matchLabels: labels }, template };
  const input = JSON.stringify({ apiVersion: 'apps/v1', kind: 'DaemonSet', metadata: { name: 'agent' }, spec });
  await cluster.kubectl(['apply', '-f', '-'], { input });
  await expect.poll(async () => (await read('daemonset agent')).status.numberReady).toBe(1);
});

test('the stand-in leaves alone a held pod, and one that has finished', async () => {
  await kubectl('run held --image=x --annotations=annals/stand-in=pending');
  await kubectl('run finished --image=x --restart=Never');
  await expect.poll(() => phaseOf('finished')).toBe('Running');
  await kubectl('patch pod finished --subresource=status --type=merge -p {"status":{"phase":"Succeeded"}}');
  // Changes are seen in order, so by the time that this pod runs the others have been considered.
  await kubectl('run later --image=x');
  await expect.poll(() => phaseOf('later')).toBe('Running');
  expect([await phaseOf('held'), await phaseOf('finished')]).toEqual(['Pending', 'Succeeded']);
});

test('another user has its groups, and no rights until a role is bound', async () => {
  const asReader = `--kubeconfig=${cluster.users.reader!.kubeconfig}`;
  expect(await kubectl(`${asReader} auth whoami`)).toMatch(/reader[^]*team-a team-b/);
  await expect(kubectl(`${asReader} get configmaps`)).rejects.toThrow('Forbidden');
  await kubectl('create role reader --verb=list --resource=configmaps');
  await kubectl('create rolebinding reader --role=reader --group=team-b');
  await kubectl('create configmap readable');
  await expect.poll(() => kubectl(`${asReader} get configmaps -o name`)).toContain('configmap/readable');
});

test('the API server comes back with its data, and the stand-in carries on', async () => {
  await kubectl('create configmap before');
  await cluster.killApiServer();
  await expect(kubectl('get configmap before')).rejects.toThrow('refused');
  await cluster.startApiServer();
  expect(await kubectl('get configmap before -o name')).toBe('configmap/before\n');
  await kubectl('run after --image=x');
  await expect.poll(() => phaseOf('after')).toBe('Running');
});
