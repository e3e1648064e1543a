import { pause } from '../../../async/index.ts';
import { hasCode, messageOf } from '../../../errors/index.ts';
import type { Registry } from '../../../store/index.ts';
import { parseLocation } from '../../../store/internal.ts';
import type { Invocation } from '../../invocation.ts';
import { printData } from '../../terminal/formats.ts';
import { note, print } from '../../terminal/output.ts';
import { safe } from '../../terminal/text.ts';

// These two commands run before an installation's other processes, so that its registry has an archive from the start.
// They wait rather than fail, which also lets an operator run `archive recover` in their container meanwhile.

const LOOK_EVERY_MS = 1000;

/** A registry that is in use. */
interface Started {
  archive: string | null;
}

export async function init(cli: Invocation, limits: { archiveMaxBytes?: number }, typed: string): Promise<void> {
  const location = parseLocation(typed);
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  const outcome = await keepTrying(cli, async (registry) => {
    const found = await startedState(registry, cli.signal);
    if (found) return { ...found, isNew: false };
    await registry.journal.setArchive(location, { signal: cli.signal });
    const { archiveMaxBytes } = limits;
    if (archiveMaxBytes !== undefined) await registry.journal.setRetention({ archiveMaxBytes });
    return { archive: location, isNew: true };
  });
  if (format !== 'table') return printData(format, outcome);
  if (outcome.isNew) return print(`Started a new registry, with its archive at ${safe(location)}.`);
  if (outcome.archive === location) return print(`The registry has its archive at ${safe(location)} already.`);
  if (outcome.archive !== null) {
    return print(`The registry has its archive at ${safe(outcome.archive)}, not ${safe(location)}. It was left there.`);
  }
  print('The registry has history and no archive, and was left as it is.');
  print(`Once every process that uses it is upgraded, run: ${cli.command} archive set ${safe(location)}`);
}

export async function wait(cli: Invocation): Promise<void> {
  const format = cli.format('table', 'json', 'jsonl', 'yaml');
  const outcome = await keepTrying(cli, async (registry) => {
    const found = await startedState(registry, cli.signal);
    if (!found) throw new Error(`The registry ${registry.prefix} is new, and \`annals archive init\` has yet to run.`);
    return found;
  });
  if (format === 'table') print('The registry is ready.');
  else await printData(format, outcome);
}

/** Undefined while the registry has neither an archive nor any history. */
async function startedState(registry: Registry, signal: AbortSignal): Promise<Started | undefined> {
  const { archive } = await registry.journal.status({ signal });
  if (archive) return { archive: archive.location };
  for await (const _ of registry.history('', { limit: 1, signal })) return { archive: null };
  return undefined;
}

/** Runs `work` until it succeeds, and says why it waits. Only settings that are wrong make it give up. */
async function keepTrying<T>(cli: Invocation, work: (registry: Registry) => Promise<T>): Promise<T> {
  await cli.target();
  let registry: Registry | undefined;
  for (let lastReason: string | undefined; ; await pause(LOOK_EVERY_MS, cli.signal)) {
    try {
      cli.signal.throwIfAborted();
      return await work((registry ??= await cli.connect()));
    } catch (error) {
      if (cli.signal.aborted || hasCode(error, 'INVALID', 'UNSUPPORTED_FORMAT')) throw error;
      if (messageOf(error) !== lastReason) note(`Waiting. ${safe((lastReason = messageOf(error)))}`);
    }
  }
}
