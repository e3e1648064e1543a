import type { RecordSource, RestoreWish } from './definition.ts';
import { mirrorRequests } from './mirror-requests.ts';
import { NONE } from './path.ts';

/** The mirror derives these records, or the cluster registers them by itself. There is no manifest to apply. */
const KEPT_BY_CLUSTER = /^(endpoint|node|subnet|cluster|ingress\/status)\//;

/** Controllers make these as they work. */
const MADE_BY_CLUSTER = /^resource\/(Event|ReplicaSet\.apps|ControllerRevision\.apps)(?=\/)/;

/** The mirror, as the source of the collections that hold Kubernetes objects. */
export const mirrorSource: RecordSource = {
  name: 'mirror',
  settingsNote: 'mirroring/scope',
  coverageNotes: 'mirroring/coverage/',
  requests: mirrorRequests,
  howToChange: 'Change the object in Kubernetes, and the mirror will follow.',
  whyNoRestore: 'mirrored from Kubernetes. Instead, with kubectl pointed at that cluster',
  howToRestore,
};

async function howToRestore({ path, rev, existed, find }: RestoreWish): Promise<string> {
  const [root, namespace, , workload, name] = path.split('/');
  const followed = KEPT_BY_CLUSTER.test(path) ? root : MADE_BY_CLUSTER.exec(path)?.[0];
  if (followed) return `(nothing for the records of ${followed}, which follow the cluster)`;
  if (root === 'secret') return `apply the Secret of ${path} from its source, as the mirror may withhold its values`;
  const reapply = (source: string): string => `annals get ${source} --at ${rev} -o manifest | kubectl apply -f -`;
  const remove = `annals get ${path} -o manifest | kubectl delete -f -`;
  if (root !== 'pod' && root !== 'deployment') return existed ? reapply(path) : remove;
  // A new path does not make the object new. It may have moved from another Service, and must not then be deleted.
  const isBarePod = root === 'pod' && workload === NONE;
  const source = await find(isBarePod ? `pod/${namespace}/*/*/${name}` : `deployment/${namespace}/*/${workload}`);
  if (source) return reapply(source);
  return root === 'pod' && !isBarePod
    ? `delete the workload ${workload} in ${namespace}, which was not there then`
    : remove;
}
