import type { RecordSource } from './definition.ts';
import { mirrorRequests } from './mirror-requests.ts';

/** The note that says which cluster a registry belongs to, by the UID of its namespace `kube-system`. */
export const CLUSTER_BINDING_NOTE = 'cluster/binding';

/** The mirror, as the source of the collections that hold Kubernetes objects. */
export const mirrorSource: RecordSource = {
  name: 'mirror',
  settingsNote: 'mirroring/scope',
  coverageNotes: 'mirroring/coverage/',
  requests: mirrorRequests,
  howToChange: 'Change the object in Kubernetes, and the mirror will follow.',
  whyNoRestore: 'mirrored from Kubernetes. `annals restore --apply` puts such objects back in their cluster.',
};
