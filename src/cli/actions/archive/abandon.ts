import { AnnalsError } from '../../../errors/index.ts';
import type { Invocation } from '../../invocation.ts';
import { printData } from '../../terminal/formats.ts';
import { print } from '../../terminal/output.ts';
import { count, safe } from '../../terminal/text.ts';
import { describeLimits, describeRevision } from './describe.ts';

export async function abandon(cli: Invocation, { dryRun = false }: { dryRun?: boolean }): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  const { signal } = cli;
  const registry = await cli.connect();
  const { archive, changes: inEtcd } = await registry.journal.status({ signal });
  if (!archive) throw new AnnalsError('REFUSED', 'This registry has no archive, so there is none to give up.');
  const { location, oldest } = archive;
  // All history is either shipped or in the backlog, and etcd holds the newest part of it.
  const lost = { changes: Math.max(0, archive.changes + archive.backlog.changes - inEtcd), from: oldest };
  if (!dryRun) {
    await cli.nameTarget(registry);
    await registry.journal.abandonArchive({ signal });
  }
  const after = dryRun ? undefined : await registry.journal.status({ signal });
  if (format !== 'table') return printData(format, { dryRun, location, lost, oldest: after?.oldest });

  const outcome = dryRun ? 'A dry run, so nothing was changed. It would give up' : 'Gave up';
  print(`${outcome} the archive at ${safe(location)}, and ${dryRun ? 'leave' : 'left'} its files as they are.`);
  if (lost.changes === 0) print('etcd still holds all the history that the archive has.');
  else {
    const what = `The oldest ${count(lost.changes, 'change')}, from ${describeRevision(oldest)} on,`;
    print(`${what} ${dryRun ? 'could' : 'can'} no longer be read from this registry.`);
  }
  if (after) {
    print(`History now begins at ${describeRevision(after.oldest)}.`);
    print(`It is kept for ${describeLimits(after.retention, false)}.`);
  } else print('etcd would also drop the history that is past its own limits. The default age is then 7 days.');
}
