import { isEventPath } from '../../kinds/index.ts';
import type { WatchOptions } from '../../store/index.ts';
import { usageError } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { checkCoverage } from '../records/coverage.ts';
import { describeGap, eventPrinter } from '../records/events.ts';
import { reportStale } from '../records/freshness.ts';
import { checkConditions } from '../records/hints.ts';
import type { WatchListener } from '../records/reader.ts';
import { type SelectionFlags, subjectOf, withBothHalves } from '../records/subject.ts';
import { drained, note } from '../terminal/output.ts';
import { formatInstant } from '../terminal/time.ts';

type WatchFlags = SelectionFlags & Pick<WatchOptions, 'initial' | 'rev' | 'after' | 'aliases'> & { by?: string };

export async function watch(cli: Invocation, options: WatchFlags, path = ''): Promise<void> {
  if (options.by !== undefined) {
    throw usageError(
      "watch has no --by, because a user's name can arrive after the change, which would then be missed. " +
        'Use history --by with --cursor-file, or notify --by.',
    );
  }
  const format = cli.format('table', 'json', 'jsonl', 'yaml', 'name', 'csv');
  const printer = eventPrinter(format, true);
  // A watch that matches nothing just stays silent, so there is no later time to say why.
  checkConditions(options.where)();
  const reader = await cli.reader();
  const subject = withBothHalves(await subjectOf(reader, path, options));
  const { selection, query, typed } = subject;
  await checkCoverage(cli, reader, subject, {});
  const { initial, rev, after, aliases } = options;
  const { signal } = cli;
  const watcher = reader.watch(selection, { ...query, initial, rev, after, aliases, signal }, listenerOf(cli, typed));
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

/** Reports when the watch begins, and when its connection is lost and restored. Under `--require-fresh`, a loss ends it. */
function listenerOf(cli: Invocation, typed: string): WatchListener {
  let wasLost = false;
  return {
    onReady: () => cli.signal.aborted || note(`Watching ${typed || 'every record'}. Ctrl-C stops.`),
    onConnection(loss) {
      try {
        if (loss && !wasLost) reportStale(cli, `The watch is stale since ${formatInstant(loss.since)}: ${loss.reason}`);
        if (wasLost && !loss) note('The watch is live again.');
      } catch (error) {
        cli.fail(error);
      }
      wasLost = loss !== undefined;
    },
  };
}
