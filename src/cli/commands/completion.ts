import { Argument, type Command } from 'commander';
import { examples, lazily } from '../define.ts';

export function defineCompletion(program: Command): void {
  program
    .command('completion')
    .summary('print a script for shell completion')
    .description("Print a script that completes commands, options and the registry's paths.")
    .addArgument(new Argument('<shell>').choices(['bash', 'zsh', 'fish']))
    .addHelpText(
      'after',
      examples({
        'completion bash > ~/.local/share/bash-completion/completions/annals': 'bash',
        'completion zsh > "${fpath[1]}/_annals"': 'zsh',
        'completion fish > ~/.config/fish/completions/annals.fish': 'fish',
      }),
    )
    .action(lazily(async () => (await import('../actions/completion.ts')).completion));

  program
    .command('__complete', { hidden: true })
    .argument('[words...]', 'the words after the name of the program, up to the cursor')
    .action(lazily(async () => (await import('../actions/complete.ts')).completerOf(program)));
}
