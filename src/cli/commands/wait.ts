import type { Command } from 'commander';
import { duration, examples, lazily } from '../define.ts';

export function defineWait(program: Command): void {
  program
    .command('wait')
    .summary('wait for Kubernetes objects to be ready, complete or gone')
    .description(
      'Wait for objects together, by watch. An object that does not exist yet is awaited. Exit 1 at once if one ' +
        'fails, and 5 at the timeout. It needs no registry.',
    )
    .argument('<objects...>', 'each as KIND/NAME')
    .requiredOption(
      '--for <what>',
      'delete, complete, ready, condition=TYPE[=STATUS], label=KEY[=VALUE] or annotation=KEY[=VALUE]',
    )
    .option('-n, --namespace <name>', "the objects' namespace (default: the context's)")
    .option('--timeout <duration>', 'for all of them; 0 checks once (default: 5m)', duration)
    .option('--allow-failure', 'report failures and timeouts, but wait for the rest and exit 0')
    .addHelpText(
      'after',
      examples({
        'wait deploy/web sts/db -n shop --for ready': 'Wait for two rollouts',
        'wait job/migrate --for complete --timeout 10m': 'Wait for a Job, and fail as soon as it does',
      }),
    )
    .action(lazily(async () => (await import('../actions/wait.ts')).wait));
}
