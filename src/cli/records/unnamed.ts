import { builtInDefinitions } from '../../keys/built-in.ts';
import type { Selection } from '../../keys/index.ts';
import type { Point } from '../../query/index.ts';
import type { Invocation } from '../invocation.ts';
import { note, warn } from '../terminal/output.ts';
import { formatInstant, formatTime } from '../terminal/time.ts';
import type { Reader } from './reader.ts';

const MOST_STRETCHES = 3;

/** Whether a mirror has run, and the selection reaches beyond the collections that users write themselves. */
export async function mayBeMirrored(reader: Reader, selection: Selection): Promise<boolean> {
  const mirrored = new Set(builtInDefinitions.filter(({ source }) => source).map(({ root }) => root));
  const own = (await reader.collections()).filter(({ root }) => !mirrored.has(root));
  const isOwn = typeof selection === 'string' && own.some(({ root }) => `${selection}/`.startsWith(`${root}/`));
  return !isOwn && (await reader.mirror()).hasRun;
}

/**
 * Says when changes have no users because nothing was receiving requests. For a history that is chosen `by` a name,
 * those changes may be missing from the answer, so it is a warning.
 */
export async function explainUnnamed(
  cli: Invocation,
  reader: Reader,
  { since, until, by }: { since?: Point | undefined; until?: Point | undefined; by?: string | undefined },
): Promise<void> {
  const unnamed = await reader.unnamed({ since, until, signal: cli.signal });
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
