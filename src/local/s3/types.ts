import type { AnnalsError } from '../../errors/index.ts';

/** Options of `startS3`. */
export interface S3Options {
  /** Called if the server ends without having been told to. */
  onCrash?: (error: AnnalsError) => void;
  /** Abandons the start. Once started, the server runs until `stop`. */
  signal?: AbortSignal;
}

/** The environment variables that point an S3 client at a local server. */
export type S3Environment = {
  readonly AWS_ACCESS_KEY_ID: string;
  readonly AWS_SECRET_ACCESS_KEY: string;
  readonly AWS_REGION: string;
  readonly AWS_ENDPOINT_URL: string;
  readonly AWS_EC2_METADATA_DISABLED: 'true';
};

/** A running S3 server on loopback, which tests can crash, pause and bring back. */
export interface LocalS3 extends AsyncDisposable {
  /** The server's URL. It stays the same across restarts. */
  readonly endpoint: string;
  /** A bucket that starts empty, as `s3://BUCKET`. Add a path to give each test an archive of its own. */
  readonly location: string;
  /** Add these variables to the environment of each process that uses the server. */
  readonly env: S3Environment;
  /** Undefined while the server is down. */
  readonly pid: number | undefined;
  /** Ends the process with SIGKILL. */
  kill(): Promise<void>;
  /** Starts the server again with the same data and ports. Resolves when it can store objects. */
  start(): Promise<void>;
  /** Kills the server, then starts it again. */
  restart(): Promise<void>;
  /** Pauses the process with SIGSTOP: its connections stay open and nothing answers. */
  freeze(): void;
  /** Lets a frozen process go on. */
  thaw(): void;
  /** Ends the server and removes its data. Safe to call again. */
  stop(): Promise<void>;
}
