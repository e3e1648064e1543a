import type { Provenance } from '../events/index.ts';

type Author = Pick<Provenance, 'user' | 'manager' | 'causedBy'>;

const CLUSTER_USER = /^system:(kube-|node:|apiserver$|serviceaccount:kube-system:)/;
const CLUSTER_MANAGER = /^(kubelet|kube-(controller-manager|scheduler|apiserver))$/;

/** Whether a change was probably made by hand: by a user who is no service account, or else with kubectl. */
export function isPerson({ user, manager = '' }: Author): boolean {
  if (CLUSTER_MANAGER.test(manager)) return false;
  return user ? !user.name.startsWith('system:') : manager.startsWith('kubectl');
}

/** Whether one of Kubernetes' own controllers made a change. */
export function isCluster({ user, manager = '', causedBy }: Author): boolean {
  return causedBy !== undefined || CLUSTER_MANAGER.test(manager) || CLUSTER_USER.test(user?.name ?? '');
}
