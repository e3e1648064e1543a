// The mirror's first sync beside the library's informer. The argument is the number of pods (default 10,000).
import { createClientSet } from 'annals/k8s';
import { startControlPlane } from 'annals/testing';
import { alternate, figure, report, spread } from './harness.ts';
import type { Outcome } from './mirror-contender.ts';
import { populate, sync } from './mirror-rig.ts';

const count = Number(process.argv[2] ?? 10_000);
await using cluster = await startControlPlane({ controllerManager: false, kubeletStandIn: false });
const { kubeconfig } = cluster;
using clients = await createClientSet({ kubeconfig });
const tenth = Math.ceil(count / 10);
await populate(clients, 'small', tenth);
await populate(clients, 'large', count);

const { large, small, informer } = await alternate({
  large: () => sync({ side: 'annals', kubeconfig, namespace: 'large' }, count),
  small: () => sync({ side: 'annals', kubeconfig, namespace: 'small' }, tenth),
  informer: () => sync({ side: 'informer', kubeconfig, namespace: 'large' }, count),
});
const times = (outcomes: Outcome[]): number[] => outcomes.map((outcome) => outcome.seconds);
const rates = (outcomes: Outcome[]): number[] => times(outcomes).map((time) => count / time);
const peaks = (outcomes: Outcome[]): number[] => outcomes.map(({ megabytes }) => megabytes);
const pods = `${figure(count)} pods`;
report(`First sync of ${pods}, against the informer`, 'pods a second', rates(large), rates(informer), { atLeast: 2.5 });
report(`${pods} against ${figure(tenth)}`, 'seconds', times(large), times(small), { atMost: 12 });
console.log(`Peak memory: ${spread(peaks(large))} MB; the informer's: ${spread(peaks(informer))} MB`);
