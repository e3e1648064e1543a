import { type Command, Option } from 'commander';
import { examples, lazily } from '../define.ts';
import { listenOption } from './serve.ts';

export function defineAudit(program: Command): void {
  const audit = program
    .command('audit')
    .summary("put a user's name on each mirrored change")
    .description(
      "Put a user's name on each mirrored change, from the cluster's audit log or from an admission webhook. " +
        '`history`, `get` and `diff` then show it, and `history --by` chooses by it.',
    );
  audit
    .command('serve')
    .summary("receive the API server's audit events and admission reviews")
    .description(
      "Receive the API server's audit events, and the reviews of a validating webhook that always allows. Beyond " +
        'loopback it needs TLS, and either a secret or client certificates. The secret comes from --secret-file, or ' +
        'from ANNALS_AUDIT_SECRET.',
    )
    .addOption(listenOption('where to listen (default: 127.0.0.1:8443)'))
    .option('--tls-cert <file>', 'speak HTTPS with this PEM certificate')
    .option('--tls-key <file>', "the certificate's key")
    .option('--secret-file <file>', 'a file that holds the secret')
    .option('--client-ca <file>', 'accept clients whose certificate this authority has signed')
    .addOption(
      new Option('--print <what>', 'print a configuration for the cluster, and do not serve').choices([
        'webhook',
        'policy',
        'kubeconfig',
      ]),
    )
    .option('--url <url>', 'for --print: where the API server finds this server (default: where it listens)')
    .option('--ca <file>', 'for --print: the authority that signed --tls-cert (default: that certificate itself)')
    .option('-n, --namespace <name>', 'for --print webhook: the namespace that Annals runs in, which is left out')
    .addHelpText(
      'after',
      examples({
        'audit serve --listen 0.0.0.0:8443 --tls-cert tls.crt --tls-key tls.key --secret-file secret':
          'Serve a cluster',
        'audit serve --print webhook --url https://annals-audit.annals.svc --ca ca.crt --secret-file secret':
          'What to give to kubectl apply',
        'audit serve --print policy': "A policy for the API server's --audit-policy-file",
      }),
    )
    .action(lazily(async () => (await import('../actions/audit/serve.ts')).serveAudit));
  audit
    .command('import')
    .summary('read audit logs from files')
    .description(
      'Read native, EKS, GKE or AKS audit logs: JSON Lines or arrays, plain or gzipped. They may overlap and come in ' +
        'any order, and importing one again changes nothing. No body of a request is stored.',
    )
    .argument('<file...>', 'the logs, or - for standard input')
    .addHelpText('after', examples({ 'audit import audit.log audit-*.log.gz': "Name the changes of these logs' time" }))
    .action(lazily(async () => (await import('../actions/audit/import.ts')).importAudit));
}
