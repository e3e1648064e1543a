import type { AnnalsError } from '../../errors/index.ts';

/** A user of the control plane besides the administrator. It may do nothing until a role is bound to it. */
export interface StaticUser {
  name: string;
  groups?: readonly string[];
}

/** How one user reaches the API server. */
export interface UserAccess {
  /** The path of a kubeconfig file whose current context is this user's. */
  readonly kubeconfig: string;
  readonly token: string;
}

/** Options of `startControlPlane`. */
export interface ControlPlaneOptions {
  /** Where the cluster is kept, for a later start to find. By default it is temporary, and removed by `stop`. */
  dataDir?: string;
  /**
   * Whether kube-controller-manager runs, so that workloads get pods, Services get EndpointSlices, and deletions
   * cascade. By default it runs if it can be had; `true` makes its absence an error.
   */
  controllerManager?: boolean;
  /**
   * Whether a stand-in for scheduler and kubelet reports pods Running and Ready, but for those annotated
   * `annals/stand-in: pending`. No container runs. Default true.
   */
  kubeletStandIn?: boolean;
  users?: readonly StaticUser[];
  /** Further flags for kube-apiserver. */
  apiServerArgs?: readonly string[];
  /** Called if one of the servers ends without having been told to. */
  onCrash?: (error: AnnalsError) => void;
  /** Aborts the start. Once started, the control plane runs until `stop`. */
  signal?: AbortSignal;
}

/** A running Kubernetes control plane on loopback, with RBAC on. Its own credentials are an administrator's. */
export interface ControlPlane extends UserAccess, AsyncDisposable {
  /** The API server's URL. It stays the same across restarts. */
  readonly server: string;
  /** The PEM certificates that vouch for the API server. */
  readonly ca: string;
  /** The credentials of each of the option `users`, by name. */
  readonly users: Readonly<Record<string, UserAccess>>;
  /** The API server's PEM key. With `ca` as the certificate, a webhook on 127.0.0.1 can serve TLS that the cluster trusts. */
  readonly servingKey: string;
  readonly hasControllerManager: boolean;
  /** Runs kubectl as the administrator, and returns what it prints. */
  kubectl(args: readonly string[], options?: { input?: string; signal?: AbortSignal }): Promise<string>;
  /** Ends the API server with SIGKILL. The cluster's data stays. */
  killApiServer(): Promise<void>;
  /** Starts the API server again, and resolves when it is ready. */
  startApiServer(): Promise<void>;
  /** Ends every server and removes temporary data. Safe to call again. */
  stop(): Promise<void>;
}
