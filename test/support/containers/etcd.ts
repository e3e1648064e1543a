import { GenericContainer, Wait } from 'testcontainers';
import { tuningFlags } from '../../../src/local/etcd/flags.ts';
import type { EtcdOptions, LocalEtcd } from '../../../src/local/etcd/types.ts';
import { skipForWantOf } from './processes-only.ts';

const IMAGE = 'gcr.io/etcd-development/etcd:v3.6.14';
const PORT = 2379;

/** One etcd member in a container. */
export async function startEtcdContainer(options: EtcdOptions): Promise<LocalEtcd> {
  const urls = [`--listen-client-urls=http://0.0.0.0:${PORT}`, `--advertise-client-urls=http://127.0.0.1:${PORT}`];
  const container = await new GenericContainer(IMAGE)
    .withCommand(['etcd', ...urls, ...tuningFlags(options)])
    .withExposedPorts(PORT)
    .withWaitStrategy(Wait.forLogMessage('ready to serve client requests'))
    .start();
  const endpoint = `http://${container.getHost()}:${container.getMappedPort(PORT)}`;
  const stop = async () => {
    await container.stop();
  };
  const member = {
    name: 'default',
    endpoint,
    peerUrl: 'http://localhost:2380',
    get dataDir() {
      return skipForWantOf("A member's data directory");
    },
    get pid() {
      return skipForWantOf("A member's process id");
    },
    kill: () => skipForWantOf('Killing etcd'),
    freeze: () => skipForWantOf('Freezing etcd'),
    // The member is never down or frozen, and clean-up hooks call these.
    start: async () => {},
    thaw: () => {},
  };
  return {
    endpoints: [endpoint],
    members: [member],
    get dataDir() {
      return member.dataDir;
    },
    async etcdctl(...args) {
      const { exitCode, stdout, stderr } = await container.exec(['etcdctl', ...args]);
      if (exitCode !== 0) throw new Error(`etcdctl failed: ${stderr}`);
      return stdout;
    },
    restart: () => skipForWantOf('Restarting etcd'),
    stop,
    [Symbol.asyncDispose]: stop,
  };
}
