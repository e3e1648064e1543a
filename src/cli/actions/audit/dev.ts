import { messageOf } from '../../../errors/index.ts';
import { serveListener } from '../../../gateway/server.ts';
import { createClientSet, type KubeObject } from '../../../k8s/index.ts';
import type { DevEnvironment } from '../../../local/dev/environment.ts';
import type { Registry } from '../../../store/index.ts';
import { webhookConfiguration } from '../../../sync/audit/configuration.ts';
import { createAuditReceiver } from '../../../sync/audit/receiver.ts';
import type { Invocation } from '../../invocation.ts';
import { TerminalLogger } from '../../terminal/logger.ts';
import { warn } from '../../terminal/output.ts';

const RBAC = 'rbac.authorization.k8s.io';

/** Lets any name that is given to `kubectl --as` work in a namespace. Only the administrator can assume a name. */
function openToAssumedUsers(namespace: string): KubeObject {
  return {
    apiVersion: `${RBAC}/v1`,
    kind: 'RoleBinding',
    metadata: { name: 'assumed-users', namespace },
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: [{ apiGroup: RBAC, kind: 'Group', name: 'system:authenticated' }],
  };
}

/**
 * Receives the local cluster's audit events, which tell the most, and its admission reviews, which come in time for a
 * watch. A user's own cluster is left as it is.
 */
export async function nameLocalChanges(
  cli: Invocation,
  registry: Registry,
  { kubeconfig, local }: DevEnvironment,
): Promise<void> {
  if (!local?.audit) return;
  const { port, secret, tls } = local.audit;
  const receiver = createAuditReceiver(registry, { secret, logger: new TerminalLogger() });
  cli.defer(() => receiver.close());
  try {
    const server = await serveListener(receiver.listener, { port, tls });
    cli.defer(() => server.close());
    using clients = await createClientSet({ kubeconfig, fieldManager: 'annals-dev' });
    const webhook = webhookConfiguration({ url: server.url, ca: tls.cert, secret }) as KubeObject;
    const bindings = ['default', local.sample?.namespace ?? []].flat().map(openToAssumedUsers);
    for (const object of [webhook, ...bindings]) {
      await clients.dynamic().resourceOf(object).apply(object, { force: true, signal: cli.signal });
    }
  } catch (error) {
    cli.signal.throwIfAborted();
    warn(`Changes may have no user in this run. ${messageOf(error)}`);
  }
}
