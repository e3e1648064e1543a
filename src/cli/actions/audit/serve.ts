import { X509Certificate } from 'node:crypto';
import { onAbort } from '../../../async/index.ts';
import { AnnalsError } from '../../../errors/index.ts';
import { isLoopback } from '../../../gateway/access/callers.ts';
import { serveListener } from '../../../gateway/server.ts';
import { checkSecret } from '../../../sync/audit/access.ts';
import { auditKubeconfig, auditPolicy, webhookConfiguration } from '../../../sync/audit/configuration.ts';
import { createAuditReceiver } from '../../../sync/audit/receiver.ts';
import { readText } from '../../../sync/manifests/text.ts';
import type { Address } from '../../commands/serve.ts';
import { usageError } from '../../exit.ts';
import type { Invocation } from '../../invocation.ts';
import { printData } from '../../terminal/formats.ts';
import { TerminalLogger } from '../../terminal/logger.ts';
import { note, print } from '../../terminal/output.ts';
import { tlsOf } from '../tls-flags.ts';

const DEFAULT_PORT = 8443;
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

interface Options {
  listen?: Address;
  tlsCert?: string;
  tlsKey?: string;
  secretFile?: string;
  clientCa?: string;
  print?: 'webhook' | 'policy' | 'kubeconfig';
  url?: string;
  ca?: string;
  namespace?: string;
}

export async function serveAudit(cli: Invocation, options: Options): Promise<void> {
  const { host = '127.0.0.1', port = DEFAULT_PORT } = options.listen ?? {};
  const given =
    options.secretFile === undefined
      ? process.env.ANNALS_AUDIT_SECRET || undefined
      : (await readText(options.secretFile)).text;
  const secret = given?.trim();
  checkSecret(secret);
  if (options.print) return printConfiguration(cli, options, { host, port, secret });
  if ((options.url ?? options.ca ?? options.namespace ?? cli.globals.output) !== undefined) {
    throw usageError('--url, --ca, --namespace and -o only shape what --print prints. Add --print, or leave them out.');
  }
  const [tls, clientCa] = [await tlsOf(options), await readCertificates(options.clientCa)];
  if (clientCa && !tls) throw usageError('--client-ca needs --tls-cert and --tls-key.');
  if (!isLoopback(host) && !(tls && (secret ?? clientCa))) {
    const needs = 'it needs --tls-cert and --tls-key, and either a secret or --client-ca';
    throw new AnnalsError('REFUSED', `Listening on ${host} lets other machines say who made a change, so ${needs}.`);
  }

  const registry = await cli.connect({ keeper: true });
  await cli.nameTarget(registry);
  const receiver = createAuditReceiver(registry, {
    secret,
    clientCertificates: clientCa !== undefined,
    logger: new TerminalLogger(),
  });
  cli.defer(() => receiver.close());
  const server = await serveListener(receiver.listener, { host, port, tls }, clientCa);
  cli.defer(() => server.close());
  print(`Receiving audit events at ${server.url}/annals/audit, and reviews at ${server.url}/annals/admission`);
  if (!tls) note('Kubernetes sends reviews only over TLS. For those, give --tls-cert and --tls-key.');
  await new Promise<void>((resolve) => onAbort(cli.signal, resolve));
}

async function printConfiguration(
  cli: Invocation,
  options: Options,
  { host, port, secret }: { host: string; port: number; secret: string | undefined },
): Promise<void> {
  const format = cli.format('yaml', 'json');
  if (options.print === 'policy') return printData(format, auditPolicy());
  if (options.url === undefined && (!isLoopback(host) || port === 0)) {
    throw usageError('Give --url: the address at which the API server finds this server.');
  }
  const scheme = options.tlsCert === undefined && options.print === 'kubeconfig' ? 'http' : 'https';
  const { url = `${scheme}://${host.includes(':') ? `[${host}]` : host}:${port}`, namespace } = options;
  const address = { url, secret, ca: await readCertificates(options.ca ?? options.tlsCert) };
  await printData(
    format,
    options.print === 'webhook' ? webhookConfiguration({ ...address, namespace }) : auditKubeconfig(address),
  );
}

/** Only the certificates of a PEM file, since the same file may hold a private key. */
async function readCertificates(path: string | undefined): Promise<string | undefined> {
  if (path === undefined) return undefined;
  try {
    const found = (await readText(path)).text.match(CERTIFICATE) ?? [''];
    return found.map((pem) => new X509Certificate(pem).toString()).join('');
  } catch (cause) {
    if (cause instanceof AnnalsError) throw cause;
    throw new AnnalsError('INVALID', `${path} must hold certificates in PEM form.`, { cause });
  }
}
