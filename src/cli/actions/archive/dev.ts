import { existsSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { childOf } from '../../../async/index.ts';
import { hasCode, messageOf } from '../../../errors/index.ts';
import type { ArchiveOptions, ArchiveProgress, Registry, Retention } from '../../../store/index.ts';
import { note, warn } from '../../terminal/output.ts';
import { commandName, shellWord } from '../../terminal/text.ts';

/** The archive shares a disk with the rest of a developer's work, so it gets less room than a directory's default. */
const MAX_BYTES = 2 * 2 ** 30;
const SHIP_AT_STOP_MS = 5000;
/** This note is written once the registry has an archive. A registry with the note and no archive has given it up. */
const SEEN = 'dev/archive';

interface Seen {
  /** Where dev's data lay at that time. */
  dataDir: string;
}

/**
 * Gives dev's registry an archive in `dataDir`, or follows a data directory that was moved or copied. What the user
 * chose with `annals archive` stays. A failure is only a warning. Returns the archive's location, if there is one.
 */
export async function prepareDevArchive(
  registry: Registry,
  dataDir: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  try {
    await prepare(registry, dataDir, signal);
  } catch (error) {
    signal.throwIfAborted();
    warn(`dev could not set up the archive in ${dataDir}, and will try again at its next start. ${messageOf(error)}`);
  }
  return locationOf(registry, signal);
}

/** Ships the last changes, if that is quick. Otherwise they stay in etcd until the next start. */
export async function shipBeforeStopping({ journal }: Registry): Promise<void> {
  const signal = AbortSignal.timeout(SHIP_AT_STOP_MS);
  await stopAt('merging', signal, (options) => journal.archive(options)).catch(() => {});
}

async function prepare(registry: Registry, dataDir: string, signal: AbortSignal): Promise<void> {
  const { journal, notes } = registry;
  const seen = await notes.get<Seen>(SEEN, { signal });
  let location = await locationOf(registry, signal);
  if (location === undefined) {
    if (seen) return;
    location = await create(registry, dataDir, signal);
  } else if (seen && seen.dataDir !== dataDir && dirname(location) === seen.dataDir) {
    await link(registry, join(dataDir, basename(location)), signal);
  }
  if (!seen && dirname(location) === dataDir) {
    // `journal.retention` fills in defaults, so only the stored limits tell whether the user chose one.
    const chosen = await notes.get<Partial<Retention>>('retention', { signal });
    if (chosen?.archiveMaxBytes === undefined) await journal.setRetention({ archiveMaxBytes: MAX_BYTES }, { signal });
  }
  if (seen?.dataDir !== dataDir) await notes.set(SEEN, { dataDir } satisfies Seen, { signal });
}

/** Takes the first directory that is not another registry's, as one is after etcd's data was deleted. */
async function create(registry: Registry, dataDir: string, signal: AbortSignal): Promise<string> {
  const hasHistory = (await registry.journal.status({ signal })).changes > 0;
  const taken: string[] = [];
  for (;;) {
    const location = join(dataDir, taken.length === 0 ? 'archive' : `archive-${taken.length + 1}`);
    const isInUse = existsSync(join(location, 'archive.json'));
    try {
      await link(registry, location, signal);
    } catch (error) {
      if (!isInUse || !hasCode(error, 'REFUSED', 'ARCHIVE_UNAVAILABLE', 'UNSUPPORTED_FORMAT')) throw error;
      taken.push(location);
      continue;
    }
    if (hasHistory) note('This registry now has an archive, so processes of release 0.1.0 can no longer use it.');
    for (const other of taken) {
      const command = `${commandName()} archive recover ${shellWord(other)} --prefix /recovered`;
      note(`${other} holds another registry's archive, and stays as it is. If that registry is lost: ${command}`);
    }
    return location;
  }
}

/** Sets the archive's location. The shipper ships the history in the background, so the start does not wait for it. */
function link({ journal }: Registry, location: string, signal: AbortSignal): Promise<void> {
  return stopAt('shipping', signal, (options) => journal.setArchive(location, options));
}

/** Runs the archive's work until a step begins. That work is safe to cut short at any point. */
async function stopAt(
  step: ArchiveProgress['step'],
  signal: AbortSignal,
  work: (options: ArchiveOptions) => Promise<unknown>,
): Promise<void> {
  const scope = childOf(signal);
  const onProgress = (progress: ArchiveProgress): void => {
    if (progress.step === step) scope.abort();
  };
  try {
    await work({ signal: scope.signal, onProgress });
  } catch (error) {
    if (signal.aborted || !scope.signal.aborted) throw error;
  } finally {
    scope.abort();
  }
}

async function locationOf({ journal }: Registry, signal: AbortSignal): Promise<string | undefined> {
  return (await journal.status({ signal })).archive?.location;
}
