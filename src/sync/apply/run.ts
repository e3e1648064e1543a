import { openScope } from '../../async/scope.ts';
import { after, formatDuration } from '../../async/timing.ts';
import { AnnalsError } from '../../errors/index.ts';
import type { ClientSet } from '../../k8s/index.ts';
import { builtInRule, type CredentialRule } from '../../kinds/index.ts';
import type { Fence, Registry } from '../../store/index.ts';
import type { ReleaseOptions } from './types.ts';

const DEFAULT_TIMEOUT = 300_000;
const NOTICEABLE_WAIT = 2000;

/** What every step of one apply, rollback or reconciliation works with. */
export interface Run extends ReleaseOptions {
  registry: Registry;
  clients: ClientSet;
  timeout: number;
  /** Finds the credentials in the set's objects. It is the built-in rule until the set's record has been read. */
  rule: CredentialRule;
  /** Present while the run holds the set's turn. */
  fence?: Fence;
}

/** The name goes into an annotation's key, whose rules these are. */
export function checkSetName(set: string): void {
  if (typeof set === 'string' && /^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$/.test(set)) return;
  throw new AnnalsError(
    'INVALID',
    `${JSON.stringify(set)} cannot name a set. Use up to 63 letters, digits, ".", "_" and "-", with a letter or ` +
      'digit at each end.',
  );
}

/**
 * Runs `work` as the only writer of a set; a dry run needs no turn. If the turn is lost, the run's signal aborts and
 * its writes to the registry are fenced off.
 */
export async function inTurn<T>(
  registry: Registry,
  clients: ClientSet,
  options: ReleaseOptions,
  work: (run: Run) => Promise<T>,
): Promise<T> {
  const { set, signal, timeout = DEFAULT_TIMEOUT } = options;
  const run = { ...options, registry, clients, timeout, rule: builtInRule };
  if (options.dryRun) return work(run);

  const queue = openScope();
  const giveUp = (): void => {
    const waited = formatDuration(timeout);
    queue.abort(new AnnalsError('TIMEOUT', `Another apply has held the set ${set} for ${waited}. Try again later.`));
  };
  const leave = (): void => queue.abort(signal?.reason);
  const timers = [
    after(NOTICEABLE_WAIT, () => options.onProgress?.({ type: 'queued', set })),
    after(Math.max(timeout, NOTICEABLE_WAIT * 5), giveUp),
  ];
  // The caller's signal must end the queueing but not the turn, under which an aborted run still records its outcome.
  signal?.throwIfAborted();
  signal?.addEventListener('abort', leave);
  const turn = await registry.notes.campaign(`apply/turn/${set}`, { signal: queue.signal }).finally(() => {
    timers.forEach((cancel) => cancel());
    signal?.removeEventListener('abort', leave);
  });
  const scope = openScope(signal, turn.signal);
  try {
    return await work({ ...run, signal: scope.signal, fence: turn.fence });
  } finally {
    scope.release();
    await turn.resign();
  }
}
