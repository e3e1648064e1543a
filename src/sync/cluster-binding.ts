import { AnnalsError, hasCode } from '../errors/index.ts';
import { type ClientSet, clusterUID } from '../k8s/index.ts';
import { CLUSTER_BINDING_NOTE } from '../keys/mirror-source.ts';
import type { Registry } from '../store/index.ts';

/** The cluster that a prefix belongs to. */
export interface ClusterBinding {
  /** The UID of the cluster's `kube-system` namespace. */
  uid: string;
  /** The cluster's address when it was bound. It is used only in messages, because a cluster may move. */
  server: string;
}

/** The prefix belongs to another cluster than the one that the clients reach. */
export class WrongClusterError extends AnnalsError {
  readonly bound: ClusterBinding;
  readonly found: ClusterBinding;

  constructor(bound: ClusterBinding, found: ClusterBinding) {
    super(
      'REFUSED',
      `This prefix is bound to the cluster ${bound.uid} (first seen at ${bound.server}), but ${found.server} is the ` +
        `cluster ${found.uid}. Choose the right context, or give this cluster a prefix of its own.`,
    );
    this.bound = bound;
    this.found = found;
  }
}

async function identify(clients: ClientSet, signal: AbortSignal | undefined): Promise<ClusterBinding> {
  try {
    return { uid: await clusterUID(clients.dynamic(), { signal }), server: clients.restConfig().server };
  } catch (cause) {
    if (!hasCode(cause, 'FORBIDDEN')) throw cause;
    const why = 'Telling which cluster this is takes permission to get the namespace kube-system.';
    throw new AnnalsError('FORBIDDEN', `${why} ${cause.message}`, { cause });
  }
}

/**
 * Binds the registry's prefix to this cluster on first use, and rejects with a {@link WrongClusterError} if it is bound
 * to another. Of several racing first uses, one wins. With `checkOnly`, an unbound prefix stays unbound.
 */
export async function bindCluster(
  registry: Registry,
  clients: ClientSet,
  { checkOnly = false, signal }: { checkOnly?: boolean; signal?: AbortSignal } = {},
): Promise<ClusterBinding> {
  const found = await identify(clients, signal);
  const bound = await registry.transaction(
    async (tx) => {
      const existing = await tx.getNote<ClusterBinding>(CLUSTER_BINDING_NOTE);
      if (!existing && !checkOnly) tx.note(CLUSTER_BINDING_NOTE, found);
      return existing;
    },
    { signal },
  );
  if (bound && bound.uid !== found.uid) throw new WrongClusterError(bound, found);
  return found;
}
