import type { EtcdOptions } from './types.ts';

/** The flags that give `options` their effect, whether etcd runs as a process or in a container. */
export function tuningFlags({ quotaBytes, autoCompaction, args = [] }: EtcdOptions): string[] {
  const flags: string[] = [];
  if (quotaBytes !== undefined) flags.push(`--quota-backend-bytes=${quotaBytes}`);
  if (autoCompaction !== undefined) {
    const mode = typeof autoCompaction === 'number' ? 'revision' : 'periodic';
    flags.push(`--auto-compaction-mode=${mode}`, `--auto-compaction-retention=${autoCompaction}`);
  }
  return [...flags, ...args];
}

export function serverTlsFlags({ tls }: EtcdOptions): string[] {
  if (!tls) return [];
  const demandClients = tls.client ? ['--client-cert-auth', `--trusted-ca-file=${tls.ca}`] : [];
  return [`--cert-file=${tls.cert}`, `--key-file=${tls.key}`, ...demandClients];
}

export function clientTlsFlags({ tls }: EtcdOptions): string[] {
  if (!tls) return [];
  return [`--cacert=${tls.ca}`, ...(tls.client ? [`--cert=${tls.client.cert}`, `--key=${tls.client.key}`] : [])];
}

/** Our environment without the user's own etcd settings: etcd and etcdctl refuse a variable that repeats a flag. */
export function etcdEnvironment(): NodeJS.ProcessEnv {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^ETCD(CTL)?_/.test(name)));
  // etcd 3.4 refuses to run on Arm without this variable.
  return process.arch === 'arm64' ? { ...env, ETCD_UNSUPPORTED_ARCH: 'arm64' } : env;
}
