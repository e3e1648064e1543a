import type { Command } from 'commander';
import { examples, lazily, repeated } from '../define.ts';
import { excludeOption, outOfScopeOption, resourceOption } from './mirror.ts';
import { listenOption } from './serve.ts';

export function defineDev(program: Command): void {
  program
    .command('dev')
    .summary('run etcd, a local cluster, the mirror and the dashboard')
    .description(
      'Run etcd and a local Kubernetes control plane with a sample application, mirror it, and serve the dashboard, ' +
        'until Ctrl-C. With --context or --kubeconfig it mirrors your own cluster instead, and only reads from it. ' +
        'Other commands find it without flags. The data of each cluster stays in ANNALS_HOME (default ~/.annals), ' +
        'with an archive of its history.',
    )
    .option('-n, --namespace <name>', 'mirror only this namespace (repeatable)', repeated)
    .addOption(resourceOption())
    .addOption(excludeOption())
    .addOption(outOfScopeOption())
    .addOption(listenOption('where to serve the dashboard, on loopback (default: port 8080 if it is free)'))
    .addHelpText(
      'after',
      examples({
        dev: 'A local cluster to try things on',
        'dev --context staging': 'Your own cluster, with a history',
      }),
    )
    .action(lazily(async () => (await import('../actions/dev.ts')).dev));
}
