import { AnnalsError } from '../../../errors/index.ts';
import type { ArchiveOptions, ArchiveStatus } from '../../../store/index.ts';
import { parseLocation } from '../../../store/internal.ts';
import type { Invocation } from '../../invocation.ts';
import { printData } from '../../terminal/formats.ts';
import { note, print, warn } from '../../terminal/output.ts';
import { Progress } from '../../terminal/progress.ts';
import { count, safe } from '../../terminal/text.ts';
import { describeContents, describeLimits } from './describe.ts';

const STEPS = { merging: "Merging the archive's small files", trimming: 'Applying retention' };

/** Runs work that ships history, and shows its progress. */
async function showing(
  cli: Invocation,
  work: (options: ArchiveOptions) => Promise<ArchiveStatus>,
): Promise<ArchiveStatus> {
  using progress = new Progress('Opening the archive');
  return await work({
    onProgress: ({ step, done = 0, total = 0 }) =>
      step === 'shipping'
        ? progress.update(`Shipping ${count(total, 'change')}`, done / total)
        : progress.update(STEPS[step]),
    signal: cli.signal,
  });
}

function printContents(archive: ArchiveStatus): void {
  print(`The archive at ${safe(archive.location)} holds ${describeContents(archive)}.`);
}

export async function set(cli: Invocation, _options: object, typed: string): Promise<void> {
  const location = parseLocation(typed);
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  const { signal } = cli;
  const registry = await cli.connect();
  const { journal } = registry;
  await cli.nameTarget(registry);
  const before = (await journal.status({ signal })).archive?.location;
  if (before === undefined) {
    warn('Processes of release 0.1.0 can no longer use a registry once it has an archive. Upgrade all of them first.');
  }
  if (!location.startsWith('s3://') && location !== before) {
    note('The directory must be the same one, at the same path, on every machine that reads history.');
  }
  const archive = await showing(cli, (options) => journal.setArchive(location, options)).catch(
    async (cause: unknown) => {
      if (!(cause instanceof AnnalsError) || cause.code === 'UNAVAILABLE') throw cause;
      if ((await journal.status({ signal })).archive?.location === before) throw cause;
      const outcome = `The archive is set, but lacks some history. To ship it: ${cli.command} archive flush`;
      throw new AnnalsError(cause.code, `${cause.message}\n${outcome}`, { cause });
    },
  );
  if (format !== 'table') return printData(format, archive);
  printContents(archive);
  print(`History is kept for ${describeLimits(await journal.retention({ signal }), true)}.`);
  if (before !== undefined && before !== archive.location) print(`The files at ${safe(before)} are no longer used.`);
}

export async function flush(cli: Invocation): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  const registry = await cli.connect();
  await cli.nameTarget(registry);
  const archive = await showing(cli, (options) => registry.journal.archive(options));
  if (format === 'table') printContents(archive);
  else await printData(format, archive);
}
