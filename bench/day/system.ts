// Starts the servers and the commands of a whole installation, all on loopback.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { auditKubeconfig, auditPolicy, webhookConfiguration } from 'annals/sync';
import { type ControlPlane, type LocalS3, startControlPlane } from 'annals/testing';
import { clusterMinutes, SQL_CACHE_BYTES } from './scale.ts';
import { Service } from './service.ts';

/** Points this process's AWS client at the local server, and away from the developer's account. */
export function useLocalS3(s3: LocalS3, directory: string): void {
  for (const name of Object.keys(process.env)) if (name.startsWith('AWS_')) delete process.env[name];
  const missing = join(directory, 'no-aws-settings');
  Object.assign(process.env, s3.env, { AWS_CONFIG_FILE: missing, AWS_SHARED_CREDENTIALS_FILE: missing });
}

/** The commands' environment. They keep their caches and temporary files in folders of their own, to be measured. */
export async function environmentFor(endpoints: readonly string[], directory: string): Promise<NodeJS.ProcessEnv> {
  const [cache, temporary] = [join(directory, 'cache'), join(directory, 'temporary')];
  await Promise.all([mkdir(cache), mkdir(temporary)]);
  return {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^ANNALS_|_proxy$/i.test(name))),
    ANNALS_ENDPOINTS: endpoints.join(),
    ANNALS_CACHE_DIR: cache,
    ANNALS_SQL_CACHE_BYTES: String(SQL_CACHE_BYTES),
    ANNALS_AUDIT_SECRET: randomBytes(24).toString('hex'),
    TMPDIR: temporary,
  };
}

export function startAuditServer(env: NodeJS.ProcessEnv, directory: string): Service {
  const [cert, key] = [join(directory, 'audit.crt'), join(directory, 'audit.key')];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=audit'.split(' ');
  const files = ['-keyout', key, '-out', cert];
  execFileSync('openssl', [...request, '-addext', 'subjectAltName=IP:127.0.0.1', ...files], { stdio: 'pipe' });
  return new Service(
    'audit',
    ['audit', 'serve', '--listen=127.0.0.1:0', `--tls-cert=${cert}`, `--tls-key=${key}`],
    env,
  );
}

/** Starts a cluster with real controllers, which sends both its audit events and its admission reviews to `url`. */
export async function startAuditedCluster(
  url: string,
  env: NodeJS.ProcessEnv,
  directory: string,
): Promise<ControlPlane> {
  const address = { url, secret: env.ANNALS_AUDIT_SECRET, ca: await readFile(join(directory, 'audit.crt'), 'utf8') };
  const [policy, webhook] = [join(directory, 'audit-policy.json'), join(directory, 'audit-webhook.json')];
  await writeFile(policy, JSON.stringify(auditPolicy()));
  await writeFile(webhook, JSON.stringify(auditKubeconfig(address)));
  const apiServerArgs = [
    `--audit-policy-file=${policy}`,
    `--audit-webhook-config-file=${webhook}`,
    '--audit-webhook-batch-max-wait=1s',
    `--event-ttl=${clusterMinutes(60)}ms`,
  ];
  const cluster = await startControlPlane({ controllerManager: true, apiServerArgs });
  await cluster.kubectl(['create', '-f', '-'], { input: JSON.stringify(webhookConfiguration(address)) });
  return cluster;
}
