import { type Command, Option } from 'commander';
import { duration, examples, lazily, repeated } from '../define.ts';
import { listenOption } from './serve.ts';

/** `--out-of-scope`, which every command that runs a mirror takes. */
export function outOfScopeOption(): Option {
  const description = 'for records that an earlier run mirrored and this one does not (default: refuse)';
  return new Option('--out-of-scope <action>', description).choices(['refuse', 'delete', 'keep']);
}

/** `--resource`, which every command that runs a mirror takes. */
export function resourceOption(): Option {
  const description = 'a kind that must be recorded, even a skipped one such as leases; repeat for more';
  return new Option('--resource <kind>', description).argParser(namesOf);
}

/** `--exclude`, which goes wherever `--resource` does. */
export function excludeOption(): Option {
  const description = "not this kind or API group; '*' is all but --resource; repeat for more";
  return new Option('--exclude <kind>', description).argParser(namesOf);
}

/** Names and kinds hold no commas, so one flag may list several with commas between them. */
function namesOf(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(',')];
}

/** `--credential`, which every command that stores Kubernetes objects takes. */
export function credentialOption(): Option {
  const description = 'take values of this name for credentials too; * stands for any text; repeat for more';
  return new Option('--credential <name>', description).argParser(repeated);
}

/** `--not-credential`, which goes wherever `--credential` does. */
export function notCredentialOption(): Option {
  return new Option('--not-credential <name>', 'store values of this name as they are; repeat for more').argParser(
    repeated,
  );
}

export function defineMirror(program: Command): void {
  program
    .command('mirror')
    .summary('keep the registry a copy of a Kubernetes cluster')
    .description(
      'Mirror the cluster into the registry until interrupted. Run several replicas, and one leads. Only reads the ' +
        'cluster. With --once or --check, exit 1 unless everything in scope is mirrored.',
    )
    .option('--once', 'sync, then exit')
    .addOption(
      new Option(
        '--check',
        "compare registry and cluster, and write nothing (default scope: the last mirror's)",
      ).conflicts(['once', 'outOfScope']),
    )
    .option('-n, --namespace <name>', 'only this namespace; repeat for more (default: all)', namesOf)
    .option('-l, --selector <labels>', 'only objects with these labels')
    .addOption(resourceOption())
    .addOption(excludeOption())
    .addOption(
      new Option('--secrets <mode>', "what to do with Secrets' values (default: withhold)").choices([
        'withhold',
        'encrypt',
      ]),
    )
    .addOption(credentialOption())
    .addOption(notCredentialOption())
    .addOption(outOfScopeOption())
    .option('--cluster-name <name>', "the name of the cluster's own record (default: default)")
    .option('--verify-interval <duration>', 'how often each kind is listed and compared again (default: 1h)', duration)
    .addOption(listenOption('serve /healthz, /readyz and /metrics here').conflicts('check'))
    .addHelpText(
      'after',
      examples({
        mirror: 'Mirror the whole cluster',
        'mirror --once -n shop --exclude events,cert-manager.io': 'Sync one namespace, without a kind and a group',
        'mirror --check': 'Find out whether the registry has drifted',
      }),
    )
    .action(lazily(async () => (await import('../actions/mirror.ts')).mirror));
}
