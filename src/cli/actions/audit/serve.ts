import { onAbort } from '../../../async/index.ts';
import { AnnalsError } from '../../../errors/index.ts';
import { isLoopback } from '../../../gateway/access/addresses.ts';
import { serveListener } from '../../../gateway/server.ts';
import { checkSecret } from '../../../sync/audit/access.ts';
import { auditKubeconfig, auditPolicy, webhookConfiguration } from '../../../sync/audit/configuration.ts';
import { createAuditReceiver } from '../../../sync/audit/receiver.ts';
import type { Address } from '../../commands/serve.ts';
import { usageError } from '../../exit.ts';
import type { Invocation } from '../../invocation.ts';
import { printData } from '../../terminal/formats.ts';
import { TerminalLogger } from '../../terminal/logger.ts';
import { note, print } from '../../terminal/output.ts';
import { followFile } from '../follow-file.ts';
import { readCertificates, tlsOf } from '../tls-flags.ts';

const DEFAULT_PORT = 8443;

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

function secretIn(text: string | undefined): string | undefined {
  checkSecret(text?.trim());
  return text?.trim();
}

export async function serveAudit(cli: Invocation, options: Options): Promise<void> {
  const { host = '127.0.0.1', port = DEFAULT_PORT } = options.listen ?? {};
  const logger = new TerminalLogger();
  const currentSecret =
    options.secretFile === undefined
      ? (): string | undefined => secretIn(process.env.ANNALS_AUDIT_SECRET || undefined)
      : await followFile(options.secretFile, secretIn, logger);
  const secret = currentSecret();
  if (options.print) return printConfiguration(cli, options, { host, port, secret });
  if ((options.url ?? options.ca ?? options.namespace ?? cli.globals.output) !== undefined) {
    throw usageError('--url, --ca, --namespace and -o only shape what --print prints. Add --print, or leave them out.');
  }
  const { clientCa } = options;
  const tls = await tlsOf(options, logger);
  if (clientCa && !tls) throw usageError('--client-ca needs --tls-cert and --tls-key.');
  if (!isLoopback(host) && !(tls && (secret ?? clientCa))) {
    const needs = 'it needs --tls-cert and --tls-key, and either a secret or --client-ca';
    throw new AnnalsError('REFUSED', `Listening on ${host} lets other machines say who made a change, so ${needs}.`);
  }

  const registry = await cli.connect({ keeper: true });
  await cli.nameTarget(registry);
  const receiver = createAuditReceiver(registry, {
    get secret() {
      return currentSecret();
    },
    clientCertificates: clientCa !== undefined,
    logger,
  });
  cli.defer(() => receiver.close());
  const server = await serveListener(receiver.listener, { host, port, tls });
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
