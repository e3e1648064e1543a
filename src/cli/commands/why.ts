import type { Command } from 'commander';
import { examples, lazily, point } from '../define.ts';
import { namespaceOption, POINTS } from './selecting.ts';

export function defineWhy(program: Command): void {
  program
    .command('why')
    .summary('say when an object turned unwell, and which change may have done it')
    .description(
      'Say when an object turned unwell and what is wrong, then rank the changes that came before, to the object and ' +
        'to what it depends on. The suspects are guesses. With only -n, explain what is unwell in that namespace.',
    )
    .argument('[object]', 'KIND/NAME with -n, or a full path')
    .argument('[name]', 'the name, if KIND stands alone')
    .addOption(namespaceOption())
    .option('--at <point>', 'ask about this moment (default: now)', point)
    .option(
      '--since <point>',
      'examine everything from this point on (default: from an hour before the trouble)',
      point,
    )
    .addHelpText('after', POINTS)
    .addHelpText(
      'after',
      examples({
        'why deploy/api -n shop': 'What broke a Deployment',
        'why -n shop': 'What is unwell in a namespace, and why',
        'why deploy/api -n shop --at 14:10 -o markdown': 'A timeline for the post-mortem',
      }),
    )
    .action(lazily(async () => (await import('../actions/why.ts')).why));
}
