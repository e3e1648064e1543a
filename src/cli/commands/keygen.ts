import type { Command } from 'commander';
import { examples, lazily } from '../define.ts';

export function defineKeygen(program: Command): void {
  program
    .command('keygen')
    .summary('print a new encryption key')
    .description(
      'Print a new key for encrypting secret values. Give it to every reader and writer of secrets, in ' +
        'ANNALS_KEYRING or in the file that ANNALS_KEYRING_FILE names. To rotate, put a new key before the old ones.',
    )
    .addHelpText('after', examples({ 'keygen > annals.key': 'Make a keyring file' }))
    .action(lazily(async () => (await import('../actions/keygen.ts')).keygen));
}
