import { randomBytes } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { certificateFileIn } from '../cluster/api-server.ts';
import { freePorts, LOOPBACK } from '../system/ports.ts';

/** Where the local API server sends its audit events. */
export interface AuditAddress {
  port: number;
  secret: string;
}

/**
 * Writes the files with which the API server in `directory` posts its audit events to a free port, and gives the flags
 * for them. The receiver there must present the API server's own certificate.
 */
export async function prepareAudit(directory: string, policy: object): Promise<AuditAddress & { flags: string[] }> {
  const [[port], secret] = [await freePorts(1), randomBytes(24).toString('hex')];
  const cluster = {
    server: `https://${LOOPBACK}:${port}/annals/audit/${secret}`,
    'certificate-authority': certificateFileIn(directory),
  };
  const contexts = [{ name: 'annals', context: { cluster: 'annals' } }];
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'annals', cluster }],
    contexts,
    'current-context': 'annals',
  };
  const [policyFile, webhookFile] = [join(directory, 'audit-policy.json'), join(directory, 'audit-webhook.json')];
  await mkdir(directory, { recursive: true, mode: 0o700 });
  await writeFile(policyFile, JSON.stringify(policy));
  await writeFile(webhookFile, JSON.stringify(kubeconfig), { mode: 0o600 });
  const flags = [
    `--audit-policy-file=${policyFile}`,
    `--audit-webhook-config-file=${webhookFile}`,
    // By default, events wait for up to 30 s, and for 10 s more after a failure.
    '--audit-webhook-batch-max-wait=100ms',
    '--audit-webhook-batch-throttle-enable=false',
    '--audit-webhook-initial-backoff=100ms',
  ];
  return { port: port!, secret, flags };
}
