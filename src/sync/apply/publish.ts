import { type CredentialOptions, withheldFields } from '../../kinds/index.ts';
import { Convergence } from './converge.ts';
import { describeObjectId, identityOf, objectIdOf } from './identity.ts';
import { AFTER_FAILURE, kept, prune, type Pruning } from './prune.ts';
import type { Release, SetMember } from './releases.ts';
import { namesAfter, ruleFor } from './rule.ts';
import type { ApplyRun } from './run.ts';
import { saveRelease, storeRelease } from './storage.ts';
import type { Target } from './targets.ts';
import type { ApplyResult, ObjectResult } from './types.ts';
import { whoAmI } from './user.ts';
import { awaitReady } from './waiting.ts';

/** What `apply` or `rollback` asks to be made into a release. */
export interface ReleaseRequest {
  targets: readonly Target[];
  previous: Release | undefined;
  namespace: string;
  rollbackTo?: number;
  credentials?: CredentialOptions | undefined;
  /** Returns why a leftover must not be pruned this time, or undefined if it may be. */
  spare: (member: SetMember) => string | undefined;
}

function draftOf({ targets, previous, namespace, rollbackTo, credentials: given }: ReleaseRequest): Release {
  const credentials = namesAfter(previous, given);
  const earlier = previous ? [...previous.objects, ...previous.leftovers] : [];
  const known = new Map(earlier.map((member) => [identityOf(member), member]));
  const objects = targets.map((target): SetMember => {
    const { uid, adopted } = known.get(identityOf(target)) ?? {};
    return { ...objectIdOf(target), ...(uid && { uid }), ...(adopted && { adopted }) };
  });
  for (const target of targets) known.delete(identityOf(target));
  const release = (previous?.release ?? 0) + 1;
  const leftovers = [...known.values()];
  return {
    release,
    status: 'applying',
    since: release,
    storedAt: 0,
    ...(rollbackTo && { rollbackTo }),
    namespace,
    ...(credentials && { credentials }),
    objects,
    leftovers,
  };
}

function withOutcome(member: SetMember, result: ObjectResult | undefined): SetMember {
  if (!result?.uid || result.uid === member.uid) return member;
  const { adopted: _earlier, ...rest } = member;
  return { ...rest, uid: result.uid, ...(result.action !== 'created' && { adopted: true }) };
}

/** The release, with the UIDs that the cluster returned for its objects. */
export function withOutcomes(release: Release, results: Iterable<ObjectResult>): Release {
  const byIdentity = new Map([...results].map((result) => [identityOf(result), result]));
  const objects = release.objects.map((member) => withOutcome(member, byIdentity.get(identityOf(member))));
  return { ...release, objects };
}

/** Whether a release changed values that are not stored. Only the comparison with the cluster can show that. */
function changesWithheld({ registry }: ApplyRun, { objects }: Release, results: Iterable<ObjectResult>): boolean {
  const withheld = new Set(objects.filter((member) => member.withheld).map(identityOf));
  const hasKey = !registry.internals.codec.keyring.isEmpty;
  return [...results].some((result) => {
    const { changes = [] } = result;
    return withheld.has(identityOf(result)) ? changes.length > 0 : !hasKey && withheldFields(changes).length > 0;
  });
}

function warnOfWithheld({ onProgress }: ApplyRun, { objects }: Release, targets: readonly Target[]): void {
  const withheld = objects.filter((member, at) => member.withheld && targets[at]?.object).map(describeObjectId);
  if (withheld.length === 0) return;
  const message =
    `With no keyring, the values of ${withheld.join(', ')} are applied but not stored, so rollback and reconcile ` +
    'will leave them alone. `annals keygen` makes a key.';
  onProgress?.({ type: 'warning', message });
}

async function settleLeftovers(
  run: ApplyRun,
  release: Release,
  spare: ReleaseRequest['spare'],
  ok: boolean,
): Promise<Pruning[]> {
  const spared: Pruning[] = [];
  const candidates: SetMember[] = [];
  for (const member of release.leftovers) {
    // The object that failed may be the replacement for this leftover.
    const reason = spare(member) ?? (ok ? undefined : AFTER_FAILURE);
    if (!reason) candidates.push(member);
    // A leftover without a UID was most likely never created, so it is not reported at every apply.
    else spared.push(member.uid ? kept(member, reason) : { member, settled: false });
  }
  const prunings = [...(candidates.length > 0 ? await prune(run, release, candidates, spared) : []), ...spared];
  for (const { result } of prunings) if (result) run.onProgress?.({ type: 'object', result });
  return prunings;
}

/** Makes a release: checks it, stores it, applies it, waits for it, prunes after it, and records how that went. */
export async function publish(baseRun: ApplyRun, request: ReleaseRequest): Promise<ApplyResult> {
  const { set, dryRun = false } = baseRun;
  const { targets, previous, rollbackTo } = request;
  let release = draftOf(request);
  const run = { ...baseRun, rule: await ruleFor(baseRun, release.credentials) };
  const convergence = new Convergence(run, targets, release.release);
  const [user] = await Promise.all([dryRun ? undefined : whoAmI(run), convergence.plan()]);
  if (!dryRun) release = await storeRelease(run, { ...release, ...(user && { user }) }, targets, previous);
  warnOfWithheld(run, release, targets);

  const conclude = async (ok: boolean): Promise<void> => {
    const outcome = withOutcomes(release, convergence.results.values());
    if (changesWithheld(run, release, convergence.results.values())) outcome.since = release.release;
    if (!dryRun) await saveRelease({ ...run, signal: undefined }, { ...outcome, status: ok ? 'applied' : 'failed' });
  };
  const isOk = (results: ObjectResult[]): boolean => results.every(({ error }) => !error);
  let objects: ObjectResult[];
  try {
    await convergence.apply();
    objects = targets.flatMap((target) => convergence.results.get(target) ?? []);
    if (run.wait && !dryRun && isOk(objects)) await awaitReady(run, objects);
    const prunings = await settleLeftovers(run, withOutcomes(release, objects), request.spare, isOk(objects));
    release = { ...release, leftovers: prunings.filter(({ settled }) => !settled).map(({ member }) => member) };
    objects = [...objects, ...prunings.flatMap(({ result }) => result ?? [])];
  } catch (error) {
    // If this write fails too, the release stays `applying`, and the first error is the one to report.
    await conclude(false).catch(() => {});
    throw error;
  }
  await conclude(isOk(objects));
  return { set, release: release.release, ...(rollbackTo && { rollbackTo }), dryRun, ok: isOk(objects), objects };
}
