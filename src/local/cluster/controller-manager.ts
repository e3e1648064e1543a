import { hasCode } from '../../errors/index.ts';
import { findProgram } from '../binaries/find.ts';
import { ServerProcess } from '../system/server-process.ts';
import type { ApiServer } from './api-server.ts';
import type { ControlPlaneOptions } from './types.ts';

/** The program to run, or undefined if it is not wanted, or cannot be had and was not insisted on. */
export async function findControllerManager({
  controllerManager,
  signal,
}: ControlPlaneOptions): Promise<string | undefined> {
  if (controllerManager === false) return undefined;
  try {
    return await findProgram('kube-controller-manager', { signal });
  } catch (error) {
    if (controllerManager || !hasCode(error, 'NOT_FOUND')) throw error;
    process.stderr.write(`Going on without a controller manager. ${error.message}\n`);
    return undefined;
  }
}

/** Starts kube-controller-manager, without waiting for it. */
export function spawnControllerManager(program: string, apiServer: ApiServer, kubeconfig: string): ServerProcess {
  return new ServerProcess(program, [
    `--kubeconfig=${kubeconfig}`,
    `--root-ca-file=${apiServer.caFile}`,
    `--service-account-private-key-file=${apiServer.signingKeyFile}`,
    '--secure-port=0',
    '--leader-elect=false',
    // No kubelet sends heartbeats, so this controller would declare every node lost and its pods unready.
    '--controllers=*,-nodelifecycle',
    '--kube-api-qps=500',
    '--kube-api-burst=1000',
  ]);
}

/** Whether the controllers have begun their work, of which the default service account is the first sign. */
export function controllersAreWorking(apiServer: ApiServer): Promise<boolean> {
  return apiServer.has('/api/v1/namespaces/default/serviceaccounts/default');
}
