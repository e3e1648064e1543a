import { type Command, InvalidArgumentError, Option } from 'commander';
import { examples, lazily } from '../define.ts';

function port(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError('Give a port from 0 to 65535.');
}

export function defineLogin(program: Command): void {
  program
    .command('login')
    .summary("sign in to a gateway with your company's account")
    .description(
      "Sign in at the gateway's provider, and keep the token for commands that use that gateway. It is stored in " +
        'ANNALS_HOME (default ~/.annals), in a file that only you can read.',
    )
    .argument('[url]', "the gateway's address (default: --server, else ANNALS_SERVER)")
    .addOption(new Option('--device', 'sign in with a code, in a browser on any machine').conflicts('port'))
    .option('--port <number>', 'the port on 127.0.0.1 that the browser returns to (default: any free one)', port)
    .option('--no-browser', 'only print the address to open')
    .addHelpText(
      'after',
      examples({
        'login https://annals.example.com': 'Sign in with the browser',
        'login https://annals.example.com --device': 'Sign in over SSH',
      }),
    )
    .action(lazily(async () => (await import('../actions/login.ts')).login));
}

export function defineLogout(program: Command): void {
  program
    .command('logout')
    .summary('forget the token that login stored')
    .description('Delete the token that `annals login` stored for a gateway, and have the provider revoke its renewal.')
    .argument('[url]', "the gateway's address (default: --server, else ANNALS_SERVER)")
    .addHelpText('after', examples({ 'logout https://annals.example.com': 'Sign out' }))
    .action(lazily(async () => (await import('../actions/login.ts')).logout));
}
