import { createHash } from 'node:crypto';
import { delimiter, join, resolve } from 'node:path';
import { AnnalsError, messageOf } from '../../errors/index.ts';
import { loadRestConfig } from '../../k8s/index.ts';
import { findProgram } from '../binaries/find.ts';
import { adminClients } from '../cluster/access.ts';
import { LOCAL_CONTEXT } from '../cluster/credentials.ts';
import { startControlPlane } from '../cluster/start.ts';
import { startEtcd } from '../etcd/start.ts';
import { reclaimSpace } from '../etcd/upkeep.ts';
import { startDeploymentStandIn } from '../stand-in/deployments.ts';
import { makeDirectory } from '../system/directory.ts';
import { lockHolder, tryLock } from '../system/lock.ts';
import { Teardown } from '../system/teardown.ts';
import { type AuditAddress, prepareAudit } from './audit.ts';
import { ensureKeyring } from './keyring.ts';
import { devRoot, lockOf, type RunningDev, withdrawAnnouncement, writeAnnouncement } from './running.ts';
import { installSample, type Sample } from './sample.ts';

const ETCD_HISTORY = '5m';
const UPKEEP_INTERVAL_MS = 60_000;

/** Options of {@link startDevEnvironment}. */
export interface DevOptions {
  /** If `context` or `kubeconfig` is given, the user's own cluster is used, and no control plane is started. */
  context?: string;
  kubeconfig?: string;
  /** Default: ANNALS_HOME, else `~/.annals`. */
  home?: string;
  /** With an audit policy, the local cluster posts its audit events to `local.audit`. */
  auditPolicy?: object;
  /** Called as each step begins. */
  onStep?: (step: string) => void;
  onWarning?: (warning: string) => void;
  /** Called if a server ends by itself. The environment is then unusable, and should be stopped. */
  onCrash?: (error: AnnalsError) => void;
  /** Abandons the start. */
  signal?: AbortSignal;
}

/** The cluster that a dev environment is to mirror. */
interface DevCluster extends Pick<RunningDev, 'kubeconfig' | 'context'> {
  /** Present for the local cluster only. */
  local?: {
    /** The path of a kubectl. */
    kubectl: string;
    hasControllerManager: boolean;
    /** Where the cluster expects a receiver of its audit events, and the certificate that it trusts there. */
    audit: (AuditAddress & { tls: { cert: string; key: string } }) | undefined;
    /** Undefined while the user's deletion of its namespace is under way. */
    sample: Sample | undefined;
  };
}

/** The servers under `annals dev`. */
export interface DevEnvironment extends DevCluster, AsyncDisposable {
  /** The registry's etcd. */
  endpoints: string[];
  dataDir: string;
  /** The file that holds the registry's keyring, which is made at the first start. */
  keyringFile: string;
  /** Lets other commands find this environment. Call it once the registry is ready for queries. */
  announce(details?: Pick<RunningDev, 'url' | 'prefix'>): Promise<void>;
  /** Ends every server. The data stays. */
  stop(): Promise<void>;
}

/**
 * Starts an etcd for the registry and, unless the user's own cluster is named, a local control plane with a sample
 * application. Both keep their data, in a directory for each cluster that one environment at a time may use.
 */
export function startDevEnvironment(options: DevOptions = {}): Promise<DevEnvironment> {
  return Teardown.guarding(async (teardown) => {
    const own = await ownCluster(options);
    const dataDir = join(devRoot(options.home), own ? directoryNameOf(own.context) : 'local');
    await claim(dataDir, teardown);
    const keyringFile = await ensureKeyring(dataDir);
    const endpoints = await startRegistryEtcd(join(dataDir, 'registry'), options, teardown);
    const cluster = own ?? (await startLocalCluster(join(dataDir, 'cluster'), options, teardown));
    teardown.add(() => withdrawAnnouncement(dataDir));
    const { kubeconfig, context } = cluster;
    const startedAt = new Date().toISOString();
    const running = { pid: process.pid, startedAt, endpoints, kubeconfig, context, keyringFile };
    return {
      ...cluster,
      endpoints,
      dataDir,
      keyringFile,
      announce: (details) => writeAnnouncement(dataDir, { ...running, ...details }),
      stop: teardown.run,
      [Symbol.asyncDispose]: teardown.run,
    };
  });
}

async function ownCluster({ context, kubeconfig }: DevOptions): Promise<DevCluster | undefined> {
  if (context === undefined && kubeconfig === undefined) return undefined;
  const config = await loadRestConfig({ context, kubeconfig });
  // Other commands read these paths from other directories.
  const files = (kubeconfig ?? process.env.KUBECONFIG ?? '').split(delimiter).filter((file) => file !== '');
  const absolute = files.map((file) => resolve(file)).join(delimiter);
  return { context: config.context ?? config.server, kubeconfig: absolute || undefined };
}

/** The hash keeps apart context names that differ only in case, or in characters such as slashes and colons. */
function directoryNameOf(context: string): string {
  const readable = context.replaceAll(/[^\w.-]+/g, '-').slice(-40);
  return `context-${readable}-${createHash('sha256').update(context).digest('hex').slice(0, 8)}`;
}

async function claim(dataDir: string, teardown: Teardown): Promise<void> {
  await makeDirectory(dataDir, 'Set ANNALS_HOME to a directory that you can write to.');
  const lock = await tryLock(lockOf(dataDir));
  if (!lock) {
    const holder = await lockHolder(lockOf(dataDir));
    throw new AnnalsError(
      'REFUSED',
      `annals dev is already running on ${dataDir}${holder === undefined ? '' : `, as process ${holder}`}. ` +
        'Use that one, stop it, or set ANNALS_HOME to start another with data of its own.',
    );
  }
  teardown.add(() => lock.release());
  await withdrawAnnouncement(dataDir);
}

async function startRegistryEtcd(dataDir: string, options: DevOptions, teardown: Teardown): Promise<string[]> {
  const { signal, onCrash, onStep, onWarning } = options;
  onStep?.('Starting etcd');
  const etcd = await startEtcd({ dataDir, autoCompaction: ETCD_HISTORY, signal, onCrash });
  teardown.add(() => etcd.stop());

  const stopping = new AbortController();
  const upkeep = async (): Promise<void> => {
    try {
      for (const endpoint of etcd.endpoints) await reclaimSpace(endpoint, { signal: stopping.signal });
    } catch (error) {
      if (!stopping.signal.aborted) onWarning?.(`etcd could not be defragmented, and may grow: ${messageOf(error)}`);
    }
  };
  const timer = setInterval(() => void upkeep(), UPKEEP_INTERVAL_MS);
  teardown.add(() => {
    clearInterval(timer);
    stopping.abort();
  });
  await upkeep();
  return etcd.endpoints;
}

async function startLocalCluster(dataDir: string, options: DevOptions, teardown: Teardown): Promise<DevCluster> {
  const { signal, onCrash, onStep } = options;
  onStep?.('Starting a local Kubernetes control plane');
  const kubectl = await findProgram('kubectl', { signal });
  const prepared = options.auditPolicy && (await prepareAudit(dataDir, options.auditPolicy));
  const controlPlane = await startControlPlane({ dataDir, apiServerArgs: prepared?.flags, signal, onCrash });
  teardown.add(() => controlPlane.stop());
  const { kubeconfig, hasControllerManager } = controlPlane;

  onStep?.('Starting the sample application');
  const clients = await adminClients(controlPlane, 'annals-dev');
  teardown.add(() => clients.close());
  if (!hasControllerManager) startDeploymentStandIn(clients);
  const sample = await installSample(clients.dynamic(), signal);
  const audit = prepared && { ...prepared, tls: { cert: controlPlane.ca, key: controlPlane.servingKey } };
  return { kubeconfig, context: LOCAL_CONTEXT, local: { kubectl, hasControllerManager, audit, sample } };
}
