import { AnnalsError, hasCode } from '../../errors/index.ts';
import type { ClientSet } from '../../k8s/index.ts';
import type { ReadOptions, Registry } from '../../store/index.ts';
import { bindCluster } from '../cluster-binding.ts';
import { pastReleases } from './history.ts';
import { identityOf } from './identity.ts';
import { publish } from './publish.ts';
import { noSuchSet, readRelease, type Release, type SetMember, sets } from './releases.ts';
import { type ApplyRun, checkSetName, withSetLock } from './run.ts';
import { LEFT_ALONE } from './secrets.ts';
import { loadTargets } from './storage.ts';
import type { ApplyResult, ReleaseOptions } from './types.ts';

/** Options of `rollback`. */
export interface RollbackOptions extends ReleaseOptions {
  /**
   * The release to return to: by its number, or the one that was current at a revision or a time. A bare number may be
   * a release or a revision, and is refused if it could be both. The default is the latest release whose manifests
   * differ from the current ones. That default is refused if the release failed and an earlier one succeeded.
   */
  to?: number | { release: number } | { rev: number } | { at: Date };
  /** Delete what the set has gained since then. Default true. */
  prune?: boolean;
}

async function byNumber({ registry, set, signal }: ApplyRun, wanted: number, current: Release): Promise<Release> {
  if (!Number.isInteger(wanted) || wanted < 1 || wanted > current.release) {
    throw new AnnalsError('NOT_FOUND', `The set ${set} has no release ${wanted}. Its latest is ${current.release}.`);
  }
  for await (const { value } of pastReleases(registry, set, signal)) {
    if (value.release === wanted) return value;
  }
  throw new AnnalsError('HISTORY_GONE', `Release ${wanted} of ${set} is past retention. Apply its manifests anew.`);
}

/** The release that was current at a point that history cannot answer for, if that release has a saved copy. */
async function savedAt({ registry, set, signal }: ApplyRun, { rev, at }: ReadOptions): Promise<Release | undefined> {
  let later: number | undefined;
  for await (const state of pastReleases(registry, set, signal)) {
    if (later !== undefined && state.value.release !== later - 1) return undefined;
    if (at ? new Date(state.time ?? NaN) <= at : state.rev <= rev!) return state.value;
    later = state.value.release;
  }
  return undefined;
}

async function byPoint(run: ApplyRun, point: ReadOptions): Promise<Release> {
  const { registry, set, signal } = run;
  const found = await readRelease(registry, set, { ...point, signal }).catch(
    async (error: unknown) =>
      (hasCode(error, 'HISTORY_GONE', 'ARCHIVE_UNAVAILABLE') && (await savedAt(run, point))) || Promise.reject(error),
  );
  if (found) return found;
  const when = point.at?.toISOString() ?? `revision ${point.rev}`;
  throw new AnnalsError('NOT_FOUND', `The set ${set} had no release at ${when}.`);
}

async function byEither(run: ApplyRun, number: number, current: Release): Promise<Release> {
  if (number > current.release) return byPoint(run, { rev: number });
  const then = await byPoint(run, { rev: number }).catch(async (error: unknown) => {
    if (hasCode(error, 'NOT_FOUND', 'HISTORY_GONE', 'INVALID')) return undefined;
    if (!hasCode(error, 'ARCHIVE_UNAVAILABLE')) throw error;
    // The archive is not needed to tell that the set had no release before it was created.
    const record = await run.registry.get(sets.key(run.set), { signal: run.signal });
    if (record && number < record.createRev) return undefined;
    throw error;
  });
  if (!then || then.release === number) return byNumber(run, number, current);
  throw new AnnalsError(
    'INVALID',
    `${number} is both a release of ${run.set} and a revision, at which release ${then.release} was current. ` +
      `Say --release ${number} or --release ${then.release}.`,
  );
}

/** A failed release may have been broken, or merely slow to be ready. Only the user knows whether to pass over it. */
async function byDefault(run: ApplyRun, current: Release): Promise<Release> {
  const { registry, set, signal } = run;
  if (current.since === 1) {
    throw new AnnalsError('NOT_FOUND', `The set ${set} has no earlier release with other manifests to return to.`);
  }
  const found = await byNumber(run, current.since - 1, current);
  for await (const { value } of pastReleases(registry, set, signal)) {
    if (value.release > found.release || value.status !== 'applied') continue;
    if (value.release >= found.since) break;
    throw new AnnalsError(
      'REFUSED',
      `Release ${found.release} of ${set}, the latest with other manifests, did not succeed. Say --release ` +
        `${value.release} for the last before it that did, or --release ${found.release} to return to it all the same.`,
    );
  }
  return found;
}

function findRelease(run: ApplyRun, to: RollbackOptions['to'], current: Release): Promise<Release> {
  if (typeof to === 'number') return byEither(run, to, current);
  if (to) return 'release' in to ? byNumber(run, to.release, current) : byPoint(run, to);
  return byDefault(run, current);
}

/** Applies an earlier release's manifests again, as a new release. It reports and fails as `apply` does. */
export async function rollback(registry: Registry, clients: ClientSet, options: RollbackOptions): Promise<ApplyResult> {
  const { set, signal, prune = true } = options;
  checkSetName(set);
  await bindCluster(registry, clients, { checkOnly: true, signal });
  return withSetLock(registry, clients, options, async (run) => {
    const previous = await readRelease(registry, set, { signal });
    if (!previous) throw noSuchSet(set);
    const found = await findRelease(run, options.to, previous);
    const { release, namespace, leftovers } = found;
    const targets = await loadTargets(run, found);
    const leftThen = new Set(leftovers.map(identityOf));
    const spare = (member: SetMember): string | undefined => {
      // The Secret's values are not stored, so a later rollback could not create it again.
      if (member.withheld) return LEFT_ALONE;
      if (leftThen.has(identityOf(member))) return `release ${release} had left it in place`;
      return prune ? undefined : `release ${release} does not hold it`;
    };
    return publish(run, { targets, previous, namespace, rollbackTo: release, spare });
  });
}
