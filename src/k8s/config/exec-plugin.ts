import { execFile } from 'node:child_process';
import { AnnalsError } from '../../errors/index.ts';
import { printJson } from '../../text/index.ts';
import type { ExecPlugin, RestConfig } from './rest-config.ts';

/** Long enough for a login in the browser. */
const PLUGIN_TIMEOUT = 300_000;

/** The `status` of an `ExecCredential`. */
export interface ExecStatus {
  token?: string;
  clientCertificateData?: string;
  clientKeyData?: string;
  expirationTimestamp?: string;
}

function execInfo(plugin: ExecPlugin, config: RestConfig, ca: string | undefined): string {
  const cluster = {
    server: config.server,
    'tls-server-name': config.tlsServerName,
    'insecure-skip-tls-verify': config.insecureSkipTlsVerify,
    'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
    'proxy-url': config.proxyUrl,
    config: plugin.clusterConfig,
  };
  return printJson({
    apiVersion: plugin.apiVersion ?? 'client.authentication.k8s.io/v1',
    kind: 'ExecCredential',
    spec: { interactive: false, cluster: plugin.provideClusterInfo ? cluster : undefined },
  });
}

function parseStatus(output: string): ExecStatus | undefined {
  try {
    const { status } = JSON.parse(output) as { status: ExecStatus };
    return status.token || status.clientCertificateData ? status : undefined;
  } catch {
    return undefined;
  }
}

/** Runs a credential plugin, without a terminal. What it prints on standard output never reaches a message. */
export async function runExecPlugin(
  plugin: ExecPlugin,
  cluster: { config: RestConfig; ca: string | undefined },
  signal: AbortSignal,
): Promise<ExecStatus> {
  const failure = (problem: string): AnnalsError =>
    new AnnalsError('FORBIDDEN', `The kubeconfig's credential plugin "${plugin.command}" ${problem}`.trim());
  if (plugin.interactiveMode === 'Always') throw failure('needs a terminal. Set its interactiveMode to IfAvailable.');
  const env = {
    ...process.env,
    ...Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: execInfo(plugin, cluster.config, cluster.ca),
  };
  return new Promise((resolve, reject) => {
    const options = { env, signal, timeout: PLUGIN_TIMEOUT };
    execFile(plugin.command, plugin.args ?? [], options, (error, stdout, stderr) => {
      const status = parseStatus(stdout);
      if (error?.code === 'ENOENT') reject(failure(`is not installed. ${plugin.installHint ?? ''}`));
      else if (error) reject(failure(`failed: ${stderr.trim() || (error.code ?? error.signal)}`));
      else if (status) resolve(status);
      else reject(failure('printed no ExecCredential with a token or a certificate.'));
    }).stdin?.end();
  });
}
