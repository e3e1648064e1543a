import type { Selection } from '../../keys/index.ts';
import { mirrorSource } from '../../keys/mirror-source.ts';
import type { Point } from '../../query/index.ts';
import type { Registry } from '../../store/index.ts';
import type { Invocation } from '../invocation.ts';
import { note, warn } from '../terminal/output.ts';
import { formatInstant, formatTime } from '../terminal/time.ts';

const MOST_STRETCHES = 3;

/** Whether a mirror has run, and the selection reaches beyond the collections that users write themselves. */
export async function mayBeMirrored(registry: Registry, selection: Selection): Promise<boolean> {
  const own = registry.internals.definitions().filter(({ source }) => !source);
  const isOwn = typeof selection === 'string' && own.some(({ root }) => `${selection}/`.startsWith(`${root}/`));
  return !isOwn && (await registry.notes.get(mirrorSource.settingsNote)) !== undefined;
}

/**
 * Says when changes have no users because nothing was receiving requests. For a history that is chosen `by` a name,
 * those changes may be missing from the answer, so it is a warning.
 */
export async function explainUnnamed(
  cli: Invocation,
  registry: Registry,
  { since, until, by }: { since?: Point | undefined; until?: Point | undefined; by?: string | undefined },
): Promise<void> {
  const unnamed = await registry.unnamed({ since, until, signal: cli.signal });
  if (!unnamed) {
    const advice =
      'No Kubernetes users are on record, so --by matched only actors and field managers. See `annals audit --help`.';
    return by === undefined ? undefined : note(advice);
  }
  if (unnamed.length === 0) return;
  const listed = unnamed
    .slice(-MOST_STRETCHES)
    .map(({ from, to }) => `from ${formatTime(from)} to ${formatInstant(to)}`);
  const more = unnamed.length > MOST_STRETCHES ? `, and in ${unnamed.length - MOST_STRETCHES} earlier stretches` : '';
  const sentence = `Changes ${listed.join(', and ')}${more} may have no user names: no audit events or reviews of that time are on record.`;
  (by === undefined ? note : warn)(sentence);
}
