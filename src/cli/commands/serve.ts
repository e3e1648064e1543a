import { type Command, InvalidArgumentError, Option } from 'commander';
import { defaultLimits } from '../../gateway/options.ts';
import { duration, durationWithUnit, examples, lazily, repeated, size, wholeNumber } from '../define.ts';
import { fleetOptions } from './fleet.ts';

const ADDRESS = /^(?:(?:\[([\da-f:.]+)]|([\w.-]+))?:)?(\d{1,5})$/i;

/** Where to listen. Without a host, on loopback. */
export interface Address {
  host: string | undefined;
  port: number;
}

function address(text: string): Address {
  const [, ipv6, host = ipv6, port] = ADDRESS.exec(text) ?? [];
  if (Number(port) <= 65_535) return { host, port: Number(port) };
  throw new InvalidArgumentError('Give HOST:PORT, such as 127.0.0.1:8080 or [::1]:8080. Port 0 is any free one.');
}

/** `--listen`, for the commands that serve HTTP. */
export function listenOption(description: string): Option {
  return new Option('--listen <host:port>', description).argParser(address);
}

export function defineServe(program: Command): void {
  fleetOptions(program.command('serve'))
    .summary('serve the HTTP API and the dashboard')
    .description(
      'Serve the HTTP API and the dashboard. It is read-only and on loopback unless told otherwise. Any other address ' +
        'needs sign-in or tokens: a file of them, or a single one in ANNALS_TOKEN.',
    )
    .addOption(listenOption('where to listen (default: 127.0.0.1:8080)'))
    .option(
      '--tokens <file>',
      'a YAML or JSON list of { name, token or group, access, paths, namespaces, secrets, clusters }',
    )
    .option('--write', 'allow writes: without a file of tokens, or where RBAC permits them')
    .addOption(new Option('--secrets', 'show secret values, without a file of tokens').conflicts('tokens'))
    .option('--keeper', 'also keep the journal and ship the archive, even if no caller may write')
    .option('--allow-host <name>', 'answer to this host name too (repeatable)', repeated)
    .option('--allow-origin <origin>', 'let pages of this origin call the API (repeatable)', repeated)
    .option('--base-path <path>', 'the sub-path that a proxy leaves on requests')
    .option('--tls-cert <file>', 'speak HTTPS with this PEM certificate')
    .option('--tls-key <file>', "the certificate's key")
    .option('--max-body <size>', "the limit on a request's body, such as 1MiB", size, defaultLimits.bodyBytes)
    .option('--max-streams <count>', 'the limit on open watch streams', wholeNumber(1), defaultLimits.streams)
    .option('--max-requests <count>', 'the limit on other requests under way', wholeNumber(1), defaultLimits.requests)
    .optionsGroup('Sign-in:')
    .option('--oidc-issuer <url>', 'sign people in at this OpenID Connect provider')
    .option('--oidc-client-id <id>', "the gateway's client there. Its secret, if any, is in ANNALS_OIDC_CLIENT_SECRET")
    .option('--oidc-login-client-id <id>', 'a client without a secret, for `annals login` (default: the same client)')
    .option('--oidc-audience <name>', 'accept bearer JWTs for this audience too (repeatable)', repeated)
    .option('--oidc-scope <name>', 'ask for this scope too (repeatable)', repeated)
    .option('--oidc-username-claim <name>', "the claim with a person's name (default: email, else sub)")
    .option('--oidc-groups-claim <name>', "the claim with a person's groups (default: groups)")
    .option('--public-url <url>', 'the address at which people open the dashboard')
    .option('--session-lifetime <duration>', 'how long a sign-in lasts at most (default: 12h)', durationWithUnit)
    .option('--token-review', "accept the tokens of a cluster's service accounts")
    .optionsGroup('Permissions:')
    .addOption(
      new Option('--authorize <by>', "give each caller what the cluster's RBAC does. Implies --token-review").choices([
        'kubernetes',
      ]),
    )
    .option('--oidc-username-prefix <text>', "what the cluster puts before a person's name (default: oidc:)")
    .option('--oidc-groups-prefix <text>', "what the cluster puts before a group's name (default: oidc:)")
    .option('--cluster-kubeconfig <name=file>', "a cluster's kubeconfig, or in-cluster (repeatable)", repeated)
    .option('--cluster-context <name=context>', "a cluster's context in its kubeconfig (repeatable)", repeated)
    .option(
      '--max-queries <count>',
      'the limit on SQL queries under way, or 0 for no SQL',
      wholeNumber(),
      defaultLimits.queries,
    )
    .option('--query-timeout <duration>', 'how long an SQL query may take (default: 1m)', duration)
    .addHelpText(
      'after',
      examples({
        serve: 'Serve this machine, read-only',
        'serve --listen 0.0.0.0:8080 --tokens tokens.yaml': 'Serve others',
        'serve --oidc-issuer https://login.example.com --oidc-client-id annals --authorize kubernetes':
          "Sign people in, and give them the cluster's own permissions",
        'serve --cluster prod=/fleet/prod --cluster staging=/fleet/staging': 'Serve two clusters',
      }),
    )
    .action(lazily(async () => (await import('../actions/serve.ts')).serve));
}
