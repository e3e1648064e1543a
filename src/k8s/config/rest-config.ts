/** Who to act as. */
export interface Impersonation {
  user: string;
  groups?: string[];
  uid?: string;
  extra?: Record<string, string[]>;
}

/** A program that prints an `ExecCredential`. */
export interface ExecPlugin {
  command: string;
  apiVersion?: string;
  args?: string[];
  env?: { name: string; value: string }[];
  installHint?: string;
  provideClusterInfo?: boolean;
  /** Whether the plugin gets the terminal: `Never`, `IfAvailable` (the default) or `Always`. */
  interactiveMode?: string;
  /** The cluster's `client.authentication.k8s.io/exec` extension. */
  clusterConfig?: unknown;
}

/** Everything needed to reach one API server as one user. Certificates and keys are PEM text. */
export interface RestConfig {
  server: string;
  /** The kubeconfig context that this came from. */
  context?: string;
  /** Where namespaced objects go when nothing else says. Default `default`. */
  namespace?: string;
  ca?: string;
  caFile?: string;
  tlsServerName?: string;
  /** Trust any server. This cannot be combined with `ca` or `caFile`. */
  insecureSkipTlsVerify?: boolean;
  /** An `http`, `https` or `socks5` proxy. Default: `HTTPS_PROXY`, subject to `NO_PROXY`. */
  proxyUrl?: string;
  /** Ask for gzip. Default: yes, except on loopback. */
  compression?: boolean;
  cert?: string;
  certFile?: string;
  key?: string;
  keyFile?: string;
  token?: string;
  /**
   * A file with the token. It is read again every minute, and when the server rejects the token. While it cannot be
   * read, the last token that it held is used, or else `token`.
   */
  tokenFile?: string;
  username?: string;
  password?: string;
  /** It is not run if there is a token, a user name or a client certificate. */
  exec?: ExecPlugin;
  /** A kubeconfig's older `auth-provider`, such as `oidc`. */
  authProvider?: {
    name: string;
    config?: Record<string, string>;
    /** The kubeconfig file and the user in it under which refreshed `oidc` tokens are saved. */
    savedIn?: { path: string; user: string };
  };
  impersonate?: Impersonation;
  /** Requests a second, sustained. Default: no limit, leaving it to the server's priority and fairness. */
  qps?: number;
  /** Requests that may go at once before `qps` applies. Default: twice `qps`. */
  burst?: number;
  /** The deadline of each request, retries included, in milliseconds. Default 30,000. */
  timeout?: number;
}
