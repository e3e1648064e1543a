// One side of the comparison, in a process of its own so that its memory can be measured. Modules load before the clock.
import { once } from 'node:events';
import { peakMegabytes } from './memory.ts';

/** What a contender is started with. */
export interface Task {
  side: 'annals' | 'informer';
  kubeconfig: string;
  endpoints: string[];
  prefix: string;
  /** Without one, Annals mirrors the whole cluster. */
  namespace?: string;
}

/** What it sends once synced. It then follows the cluster until it is killed. */
export interface Outcome {
  seconds: number;
  megabytes: number;
  cpuSeconds: number;
}

const { side, kubeconfig, endpoints, prefix, namespace = '' } = JSON.parse(process.argv[2]!) as Task;

async function annals(): Promise<() => Promise<unknown>> {
  const [{ connect }, { createClientSet }, { startMirror }] = await Promise.all([
    import('annals'),
    import('annals/k8s'),
    import('annals/sync'),
  ]);
  const [registry, clients] = await Promise.all([connect({ endpoints, prefix }), createClientSet({ kubeconfig })]);
  return () => startMirror(registry, clients, { namespaces: namespace ? [namespace] : [] }).synced;
}

/** The library's informer, with a plain put for each pod, 256 at a time. */
async function informer(): Promise<() => Promise<unknown>> {
  const [{ CoreV1Api, KubeConfig, makeInformer }, { Etcd3 }, { default: pLimit }] = await Promise.all([
    import('@kubernetes/client-node'),
    import('etcd3'),
    import('p-limit'),
  ]);
  const config = new KubeConfig();
  config.loadFromFile(kubeconfig);
  const api = config.makeApiClient(CoreV1Api);
  const etcd = new Etcd3({ hosts: endpoints });
  await etcd.get('connect');
  return async () => {
    const limit = pLimit(256);
    const puts: Promise<unknown>[] = [];
    const pods = makeInformer(config, `/api/v1/namespaces/${namespace}/pods`, () =>
      api.listNamespacedPod({ namespace }),
    );
    pods.on('add', (pod) => {
      puts.push(
        limit(() => etcd.put(`${prefix}/pod/${namespace}/${pod.metadata!.name}`).value(JSON.stringify(pod)).exec()),
      );
    });
    await pods.start();
    await Promise.all(puts);
  };
}

const sync = await { annals, informer }[side]();
const started = performance.now();
await sync();
const seconds = (performance.now() - started) / 1000;
function send(): void {
  const { userCPUTime, systemCPUTime } = process.resourceUsage();
  process.send!({
    seconds,
    megabytes: peakMegabytes(),
    cpuSeconds: (userCPUTime + systemCPUTime) / 1e6,
  } satisfies Outcome);
}
process.on('message', send);
send();
await once(process, 'disconnect');
process.exit();
