// One replica of the mirror, as a deployment would run it.
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'annals';
import { createClientSet, isTransient } from 'annals/k8s';
import { startMirror } from 'annals/sync';

const { endpoints, kubeconfig, namespace } = JSON.parse(process.argv[2]);
const registry = await connect({ endpoints, actor: String(process.pid), connectTimeout: 60_000 });
const clients = await createClientSet({ kubeconfig });

// A mirror fails if the API server is down when it starts. One that has synced must outlast every outage.
for (let hasSynced = false; ; await sleep(200)) {
  const mirror = startMirror(registry, clients, { namespaces: [namespace], ttl: 2, silenceTimeout: 5000 });
  mirror.synced.then(
    () => (hasSynced = true),
    () => {},
  );
  await mirror.done.catch((error) => {
    // An API server that has just started may not know its roles yet.
    if (hasSynced || !(isTransient(error) || error.code === 'FORBIDDEN')) throw error;
  });
}
