import { hasCode } from '../../errors/index.ts';
import { findProgram } from '../binaries/find.ts';
import { ServerProcess } from '../system/server-process.ts';
import type { ApiServer } from './api-server.ts';
import type { ControlPlaneOptions } from './types.ts';

/** The program's path. Undefined if it is turned off, or if it is optional and cannot be installed. */
export async function findControllerManager(options: ControlPlaneOptions): Promise<string | undefined> {
  const { controllerManager, signal } = options;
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
