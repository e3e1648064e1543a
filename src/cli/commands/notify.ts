import { type Command, InvalidArgumentError, Option } from 'commander';
import { duration, examples, lazily, point, wholeNumber } from '../define.ts';
import { namespaceOption, PATH, POINTS, withQuery } from './selecting.ts';
import { listenOption } from './serve.ts';

const TYPES = ['create', 'update', 'delete', 'health'];

function typesOf(text: string, earlier: string[] = []): string[] {
  const types = text.split(',').map((type) => type.trim());
  if (types.every((type) => TYPES.includes(type))) return [...earlier, ...types];
  throw new InvalidArgumentError(`Choose from ${TYPES.join(', ')}.`);
}

export function defineNotify(program: Command): void {
  withQuery(program.command('notify').addOption(namespaceOption()))
    .summary('post changes and health to Slack or a webhook')
    .description(
      'Post who changed what, and health turning bad or good, until interrupted. A new name begins at the present, ' +
        'and a known one goes on where it stopped. Run several replicas, and one posts. With ANNALS_NOTIFY_SECRET, ' +
        'json is signed as Standard Webhooks.',
    )
    .argument('<name>', 'the name under which its progress is stored')
    .argument('[path]', PATH)
    .option('--to <url>', 'where to post (default: ANNALS_NOTIFY_URL, which keeps it out of the list of processes)')
    .addOption(
      new Option(
        '--format <format>',
        "CloudEvents, or a Slack message (default: json, or slack for Slack's URLs)",
      ).choices(['json', 'slack']),
    )
    .option('--by <name>', 'only changes by this user, impersonator, actor or field manager')
    .option('--type <types>', `only these, separated by commas: ${TYPES.join(', ')}`, typesOf)
    .option('--page <url>', "the dashboard's address, for links (default: ANNALS_NOTIFY_PAGE)")
    .option('--wait <duration>', 'how long to wait for changes that belong together (default: 5s)', duration)
    .option('--max-per-minute <count>', 'more changes than this become a summary (default: 10)', wholeNumber(1))
    .option('--dry-run', 'print what would have been posted, and exit')
    .option('--since <point>', 'where --dry-run begins (default: 1h), or where a new name does', point)
    .addOption(listenOption('serve /healthz, /readyz and /metrics here').conflicts('dryRun'))
    .addHelpText('after', POINTS)
    .addHelpText(
      'after',
      examples({
        'notify shop -n shop --dry-run --since 1h': 'See what a channel would have heard',
        'notify shop -n shop --format slack --page https://annals.example.com': 'Post to the URL in ANNALS_NOTIFY_URL',
        'notify pager deploy --type health --to https://hooks.example.com/annals':
          'Only Deployments that break or recover',
      }),
    )
    .action(lazily(async () => (await import('../actions/notify.ts')).notify));
}
