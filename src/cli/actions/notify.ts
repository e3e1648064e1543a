import { once } from 'node:events';
import { Registry as MetricsRegistry } from 'prom-client';
import { preview } from '../../insight/notify/feed.ts';
import { FORMATS, type NotifyFormat } from '../../insight/notify/formats.ts';
import { publishActivity, publishTries } from '../../insight/notify/metrics.ts';
import { type NotifierOptions, startNotifier } from '../../insight/notify/notifier.ts';
import { resolveSettings } from '../../insight/notify/settings.ts';
import type { Notification, NotifyOptions } from '../../insight/notify/types.ts';
import { formatFor, parseWebhookUrl, Webhook } from '../../insight/notify/webhook.ts';
import { parsePoint, type Point } from '../../query/index.ts';
import type { Registry } from '../../store/index.ts';
import type { Address } from '../commands/serve.ts';
import { usageError } from '../exit.ts';
import { fetchFor } from '../gateway/fetch.ts';
import type { Invocation } from '../invocation.ts';
import { checkCoverage } from '../records/coverage.ts';
import { readerOf } from '../records/reader.ts';
import { type SelectionFlags, subjectOf, withBothHalves } from '../records/subject.ts';
import { toJson } from '../terminal/formats.ts';
import { drained, note, print } from '../terminal/output.ts';
import { Progress } from '../terminal/progress.ts';
import { count, safe } from '../terminal/text.ts';
import { formatInstant } from '../terminal/time.ts';

interface NotifyFlags extends SelectionFlags, Pick<NotifyOptions, 'by' | 'page' | 'wait' | 'maxPerMinute'> {
  to?: string;
  format?: NotifyFormat;
  type?: NotifyOptions['types'];
  dryRun?: boolean;
  since?: Point;
  listen?: Address;
}

export async function notify(cli: Invocation, flags: NotifyFlags, name: string, path = ''): Promise<void> {
  const { by, type: types, wait, maxPerMinute } = flags;
  // Either could be the URL, given without --to. Other errors would quote it.
  if (`${name} ${path}`.includes('://')) throw usageError('Give the URL with --to, or in ANNALS_NOTIFY_URL.');
  const url = flags.to ?? (process.env.ANNALS_NOTIFY_URL || undefined);
  const page = flags.page ?? (process.env.ANNALS_NOTIFY_PAGE || (await cli.runningDev())?.url);
  const options: NotifyOptions = { name, selection: '', by, types, page, wait, maxPerMinute };
  resolveSettings({ ...options, labels: flags.selector, where: flags.where });
  if (flags.dryRun) return dryRun(cli, flags, options, path, formatFor({ url, format: flags.format }));
  if (url === undefined)
    throw usageError('Say where to post, with --to URL or in ANNALS_NOTIFY_URL. Or try --dry-run.');
  if (cli.globals.output) throw usageError('-o is for --dry-run. To choose what is posted, use --format.');
  const transport = await fetchFor(parseWebhookUrl(url));
  cli.defer(transport.close);
  const webhook = new Webhook({ url, transport, format: flags.format, secret: process.env.ANNALS_NOTIFY_SECRET });
  return post(cli, flags, options, path, webhook);
}

/** Reads the path, and says what of it is not recorded. */
async function choose(
  cli: Invocation,
  registry: Registry,
  flags: NotifyFlags,
  path: string,
  since?: Point,
): Promise<Pick<NotifyOptions, 'selection' | 'labels' | 'where'>> {
  const reader = readerOf(registry, cli.signal);
  const subject = withBothHalves(await subjectOf(reader, path, flags));
  if (subject.isEvents)
    throw usageError('notify does not post Kubernetes Events. For what they warn of, use --type health.');
  await checkCoverage(cli, reader, subject, { since });
  return { selection: subject.selection, ...subject.query };
}

async function dryRun(
  cli: Invocation,
  flags: NotifyFlags,
  options: NotifyOptions,
  path: string,
  format: NotifyFormat,
): Promise<void> {
  const output = cli.format('table', 'json', 'jsonl');
  const registry = await cli.connect({ readOnly: true });
  const since = flags.since ?? parsePoint('1h');
  const chosen = { ...options, ...(await choose(cli, registry, flags, path, since)) };
  const bodies: object[] = [];
  let shown = 0;
  using progress = new Progress('Reading history');
  for await (const message of preview(registry, chosen, since, cli.signal)) {
    progress.stop();
    const body = FORMATS[format].bodyOf(message, { prefix: registry.prefix, name: options.name });
    if (output === 'json') bodies.push(body);
    else if (output === 'jsonl') print(toJson(body));
    else printMessage(message);
    shown++;
    await drained();
  }
  progress.stop();
  if (output === 'json') print(toJson(bodies, 2));
  note(
    `${count(shown, 'message')} would have been posted since ${since instanceof Date ? formatInstant(since) : `revision ${since}`}.`,
  );
}

function printMessage({ time, title, details, link }: Notification): void {
  print(`${formatInstant(time)}  ${safe(title)}`);
  for (const line of link ? [...details, link] : details) print(`    ${safe(line)}`);
}

async function post(
  cli: Invocation,
  flags: NotifyFlags,
  options: NotifyOptions,
  path: string,
  webhook: Webhook,
): Promise<void> {
  const { listen, since } = flags;
  const { name } = options;
  const metrics = new MetricsRegistry();
  const registry = await (listen
    ? (await import('./probes.ts')).connectWithProbes(cli, listen, metrics)
    : cli.connect());
  const chosen = await choose(cli, registry, flags, path);
  const isKnown = (await registry.consumers({ signal: cli.signal })).some((consumer) => consumer.name === name);
  const labels = { prefix: registry.prefix, notifier: name };
  const countTry = publishTries(metrics, labels);
  const onResult: NotifierOptions['onResult'] = (result, message) => {
    countTry(result);
    if (result === 'sent') note(`Posted ${message.id}: ${safe(message.title)}`);
  };
  const given = { ...options, ...chosen, webhook, since: isKnown ? undefined : since, onResult, signal: cli.signal };
  const running = await startNotifier(registry, given);
  publishActivity(metrics, labels, running);
  cli.defer(() => running.stop());

  await cli.nameTarget(registry);
  const start = isKnown
    ? 'goes on where it stopped'
    : since === undefined
      ? 'begins at the present'
      : 'begins at --since';
  note(`The notifier ${name} ${start}, and posts ${webhook.isSigned ? 'signed ' : ''}${webhook.format}. Ctrl-C stops.`);
  if (!options.page) note('Its messages have no links. --page gives it the address of the dashboard.');
  if (!cli.signal.aborted) await once(cli.signal, 'abort');
}
