import { isEventPath } from '../../kinds/index.ts';
import type { Registry, WatchOptions } from '../../store/index.ts';
import type { Invocation } from '../invocation.ts';
import { checkCoverage } from '../records/coverage.ts';
import { describeGap, eventPrinter } from '../records/events.ts';
import { reportStale } from '../records/freshness.ts';
import { type SelectionFlags, subjectOf, withBothHalves } from '../records/subject.ts';
import { drained, note } from '../terminal/output.ts';
import { formatInstant } from '../terminal/time.ts';

type WatchFlags = SelectionFlags & Pick<WatchOptions, 'initial' | 'rev' | 'after' | 'aliases'>;

export async function watch(cli: Invocation, options: WatchFlags, path = ''): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'name');
  const printer = eventPrinter(format, true);
  const registry = await cli.connect();
  const subject = withBothHalves(await subjectOf(registry, path, options));
  const { selection, query, typed } = subject;
  await checkCoverage(cli, registry, subject, {});
  const { initial, rev, after, aliases } = options;
  const { signal } = cli;
  followConnection(cli, registry);

  const watcher = registry.watch(selection, { ...query, initial, rev, after, aliases, signal }).byRevision();
  // A failure to start is ignored here, because the loop below throws the same error.
  watcher.ready.then(
    () => signal.aborted || note(`Watching ${typed || 'every record'}. Ctrl-C stops.`),
    () => {},
  );
  for await (const events of watcher) {
    for (const event of events) {
      if (event.type === 'gap' && event.to === undefined) reportStale(cli, `The data is stale. ${describeGap(event)}`);
      // A table shows Kubernetes Events only to someone who asks for them, and never their expiry.
      const isEvent = format === 'table' && 'key' in event && isEventPath(event.key);
      if (!isEvent || (subject.isEvents && event.type !== 'delete')) await printer.add(event);
    }
    printer.flush?.();
    await drained();
  }
}

/** Reports when the connection to etcd is lost and restored. Under `--require-fresh`, a loss ends the command. */
function followConnection(cli: Invocation, registry: Registry): void {
  let wasLost = false;
  const subscription = registry.status$.subscribe(({ state, since, reason }) => {
    const isLost = state === 'stale';
    try {
      if (isLost && !wasLost) reportStale(cli, `The watch is stale since ${formatInstant(since)}: ${reason}`);
      if (wasLost && !isLost) note('The watch is live again.');
    } catch (error) {
      cli.fail(error);
    }
    wasLost = isLost;
  });
  cli.defer(() => subscription.unsubscribe());
}
