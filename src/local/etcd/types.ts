import type { AnnalsError } from '../../errors/index.ts';

/** Paths of the PEM files with which etcd serves its clients over TLS. */
export interface EtcdTls {
  /** The server's certificate, valid for 127.0.0.1. */
  cert: string;
  key: string;
  /** The authority that signed the certificates. */
  ca: string;
  /** When given, etcd demands client certificates, and `etcdctl` presents this one. */
  client?: { cert: string; key: string };
}

/** Options of `startEtcd`. */
export interface EtcdOptions {
  /** The size of the cluster. Default 1. */
  members?: 1 | 3;
  /** Where the data is kept, for a later start to find. By default it is temporary, and removed by `stop`. */
  dataDir?: string;
  /** The database size at which etcd refuses writes. Its default is 2 GiB. */
  quotaBytes?: number;
  /** How much of its own history etcd keeps: a duration such as `'5m'`, or a number of revisions. By default, all. */
  autoCompaction?: string | number;
  /** Further flags for every member. Readiness is read from etcd's log, so leave its level and output alone. */
  args?: readonly string[];
  tls?: EtcdTls;
  /** Gives the URL at which the other members reach one that listens at `peerUrl`, such as a proxy's. */
  advertisePeer?: (peerUrl: string) => Promise<string>;
  /** Called if a member ends without having been told to. */
  onCrash?: (error: AnnalsError) => void;
  /** Abandons the start. Once started, the cluster runs until `stop`. */
  signal?: AbortSignal;
}

/** One etcd process, which tests can crash, pause and bring back. */
export interface EtcdMember {
  readonly name: string;
  /** The client URL. It stays the same across restarts. */
  readonly endpoint: string;
  readonly peerUrl: string;
  /** This member's `--data-dir`. Remove or replace it between `kill` and `start` to wipe or restore the member. */
  readonly dataDir: string;
  /** Undefined while the member is down. */
  readonly pid: number | undefined;
  /** Ends the process with SIGKILL. */
  kill(): Promise<void>;
  /** Starts the member again. Resolves when it serves clients, which takes a quorum. */
  start(): Promise<void>;
  /** Pauses the process with SIGSTOP: its connections stay open and nothing answers. */
  freeze(): void;
  /** Lets a frozen process go on. */
  thaw(): void;
}

/** A running etcd cluster on loopback. */
export interface LocalEtcd extends AsyncDisposable {
  /** Client URLs, one for each member. */
  readonly endpoints: string[];
  readonly dataDir: string;
  readonly members: readonly EtcdMember[];
  /** Runs etcdctl against the members that are up and not frozen, and returns what it prints. */
  etcdctl(...args: string[]): Promise<string>;
  /** Kills every member, then starts them all with the same data and ports. */
  restart(): Promise<void>;
  /** Ends every member and removes temporary data. Safe to call again. */
  stop(): Promise<void>;
}
