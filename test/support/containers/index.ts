// Takes the place of `annals/testing` when ANNALS_TEST_CONTAINERS=1. Nothing else loads testcontainers.
import { startControlPlane as startControlPlaneProcesses } from '../../../src/local/cluster/start.ts';
import type { ControlPlaneOptions } from '../../../src/local/cluster/types.ts';
import { startEtcd as startEtcdProcesses } from '../../../src/local/etcd/start.ts';
import type { EtcdOptions } from '../../../src/local/etcd/types.ts';
import { startEtcdContainer } from './etcd.ts';
import { startK3sContainer } from './k3s.ts';
import { currentTest, skipForWantOf } from './processes-only.ts';

// The S3 server is a local process even when the other servers are containers.
export { startS3 } from '../../../src/local/s3/start.ts';

export function startEtcd(options: EtcdOptions = {}) {
  if (options.members !== 3 && !options.dataDir && !options.tls) return startEtcdContainer(options);
  return beyondContainers('An etcd with several members, TLS or kept data', () => startEtcdProcesses(options));
}

export function startControlPlane(options: ControlPlaneOptions = {}) {
  if (!options.dataDir) return startK3sContainer(options);
  return beyondContainers('A control plane with kept data', () => startControlPlaneProcesses(options));
}

/** A `beforeAll` hook cannot skip its tests, so it gets processes after all. */
function beyondContainers<Server>(what: string, startProcesses: () => Promise<Server>) {
  return currentTest.getStore() ? skipForWantOf(what) : startProcesses();
}
