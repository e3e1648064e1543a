import { after, childOf, formatWait } from '../../async/index.ts';
import { AnnalsError } from '../../errors/index.ts';
import type { ClientSet } from '../../k8s/index.ts';
import { builtInRule, type CredentialRule } from '../../kinds/index.ts';
import type { Fence, Registry } from '../../store/index.ts';
import { campaignWithin } from '../campaign.ts';
import type { ReleaseOptions } from './types.ts';

export const DEFAULT_TIMEOUT = 300_000;
const NOTICEABLE_WAIT = 2000;

/** What every step that changes a cluster works with. */
export interface ClusterRun extends Omit<ReleaseOptions, 'set'> {
  registry: Registry;
  clients: ClientSet;
  timeout: number;
  /** Finds the credentials in objects. For a set, it is the built-in rule until the set's record has been read. */
  rule: CredentialRule;
}

/** What every step of one apply, rollback or reconciliation works with. */
export interface ApplyRun extends ClusterRun {
  set: string;
  /** The run compares with a release that was applied earlier, or returns to it. */
  isReconciling?: boolean;
  /** Present while the run holds the set's lock. */
  fence?: Fence;
}

/** A set's name becomes part of an annotation's name, so it must follow the rules of Kubernetes for those. */
export function checkSetName(set: string): void {
  if (typeof set === 'string' && /^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$/.test(set)) return;
  throw new AnnalsError(
    'INVALID',
    `${JSON.stringify(set)} cannot name a set. Use up to 63 letters, digits, ".", "_" and "-", with a letter or ` +
      'digit at each end.',
  );
}

/**
 * Runs `work` while holding the set's lock. A dry run takes no lock. If the lock is lost, the run's signal aborts and
 * its writes to the registry are fenced off. An aborted run keeps the lock until it has recorded its outcome.
 */
export async function withSetLock<T>(
  registry: Registry,
  clients: ClientSet,
  options: ReleaseOptions,
  work: (run: ApplyRun) => Promise<T>,
): Promise<T> {
  const { set, signal, timeout = DEFAULT_TIMEOUT } = options;
  const run = { ...options, registry, clients, timeout, rule: builtInRule };
  if (options.dryRun) return work(run);

  const waited = formatWait(timeout);
  const cancelNotice = after(NOTICEABLE_WAIT, () => options.onProgress?.({ type: 'queued', set }));
  const lock = await campaignWithin(registry, `apply/turn/${set}`, {
    timeout: Math.max(timeout, NOTICEABLE_WAIT * 5),
    busy: new AnnalsError('TIMEOUT', `Another apply has held the set ${set} for ${waited}. Try again later.`),
    signal,
  }).finally(cancelNotice);
  const scope = childOf(signal, lock.signal);
  try {
    return await work({ ...run, signal: scope.signal, fence: lock.fence });
  } finally {
    scope.abort();
    await lock.resign();
  }
}
