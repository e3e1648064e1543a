import { type Command, InvalidArgumentError, Option } from 'commander';
import { defaultLimits } from '../../gateway/options.ts';
import { examples, lazily, repeated, size, wholeNumber } from '../define.ts';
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
        'needs tokens: a file of them, or a single one in ANNALS_TOKEN.',
    )
    .addOption(listenOption('where to listen (default: 127.0.0.1:8080)'))
    .option('--tokens <file>', 'a YAML or JSON list of { name, token, access, paths, namespaces, secrets, clusters }')
    .addOption(new Option('--write', 'allow writes, without a file of tokens').conflicts('tokens'))
    .addOption(new Option('--secrets', 'show secret values, without a file of tokens').conflicts('tokens'))
    .option('--allow-host <name>', 'answer to this host name too (repeatable)', repeated)
    .option('--allow-origin <origin>', 'let pages of this origin call the API (repeatable)', repeated)
    .option('--base-path <path>', 'the sub-path that a proxy leaves on requests')
    .option('--tls-cert <file>', 'speak HTTPS with this PEM certificate')
    .option('--tls-key <file>', "the certificate's key")
    .option('--max-body <size>', "the limit on a request's body, such as 1MiB", size, defaultLimits.bodyBytes)
    .option('--max-streams <count>', 'the limit on open watch streams', wholeNumber(1), defaultLimits.streams)
    .option('--max-requests <count>', 'the limit on other requests under way', wholeNumber(1), defaultLimits.requests)
    .addHelpText(
      'after',
      examples({
        serve: 'Serve this machine, read-only',
        'serve --listen 0.0.0.0:8080 --tokens tokens.yaml': 'Serve others',
        'serve --cluster prod=/fleet/prod --cluster staging=/fleet/staging': 'Serve two clusters',
      }),
    )
    .action(lazily(async () => (await import('../actions/serve.ts')).serve));
}
