import type { Command } from 'commander';
import { examples, lazily } from '../define.ts';

export function defineDemo(program: Command): void {
  program
    .command('demo')
    .summary('break the sample application, to try out why')
    .description(
      'Make three changes to the sample application of annals dev, one of which breaks it. It never changes any ' +
        'cluster but the local one.',
    )
    .addHelpText('after', examples({ demo: 'Stage an incident', 'why -n shop': 'Then find its cause' }))
    .action(lazily(async () => (await import('../actions/demo.ts')).demo));
}
