import { join } from 'node:path';
import { freePorts, LOOPBACK } from '../system/ports.ts';

export const BUCKET = 'annals';
export const TEST_KEYS = { AWS_ACCESS_KEY_ID: 'annals-test-key', AWS_SECRET_ACCESS_KEY: 'annals-test-secret' };

/** One SeaweedFS process runs these four services. Each has a port for HTTP and a port for gRPC. */
const SERVICES = ['master', 'volume', 'filer', 's3'] as const;

export type Ports = Record<(typeof SERVICES)[number], { http: number; grpc: number }>;

export async function choosePorts(): Promise<Ports> {
  const free = await freePorts(2 * SERVICES.length);
  return Object.fromEntries(SERVICES.map((name) => [name, { http: free.pop(), grpc: free.pop() }])) as Ports;
}

/** By default SeaweedFS listens beyond loopback and sends telemetry, so the flags name every address. */
export function weedArguments(directory: string, ports: Ports): string[] {
  return [
    '-logtostderr',
    'server',
    `-dir=${directory}`,
    `-ip=${LOOPBACK}`,
    `-ip.bind=${LOOPBACK}`,
    '-master.telemetry=false',
    '-s3',
    `-s3.ip.bind=${LOOPBACK}`,
    '-s3.port.iceberg=0',
    ...SERVICES.flatMap((name) => [`-${name}.port=${ports[name].http}`, `-${name}.port.grpc=${ports[name].grpc}`]),
    `-filer.localSocket=${join(directory, 'filer.sock')}`,
    `-s3.localSocket=${join(directory, 's3.sock')}`,
    // A restarted master waits for an election, although it is the only candidate.
    '-master.electionTimeout=1s',
    // Each bucket has its own volumes, which use disk space only as they fill.
    '-master.volumeSizeLimitMB=64',
    '-volume.max=500',
    '-volume.minFreeSpace=64MiB',
  ];
}

/** The socket files that SeaweedFS makes outside its directory. No flag moves them, and a killed server leaves them. */
export function straySockets(ports: Ports): string[] {
  return SERVICES.map((name) => `/tmp/seaweedfs-${name}-grpc-${ports[name].grpc}.sock`);
}

/** The server's environment, without the user's own AWS and SeaweedFS settings. */
export function weedEnvironment(directory: string): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(AWS|WEED)_/.test(name));
  return { ...Object.fromEntries(inherited), HOME: directory, ...TEST_KEYS };
}
