import { AnnalsError, hasCode } from '../../../errors/index.ts';
import { archiveUnavailable, type Bucket } from '../../archive/buckets/bucket.ts';
import { type ArchiveOwner, isOfCopy, latestCommit, newTimelineName, readOwner } from '../../archive/files/commits.ts';
import { Contents } from '../../archive/files/contents.ts';
import type { Checkpoint, Manifest } from '../../archive/files/manifest.ts';
import { Timeline, TIMELINES } from '../../archive/files/timeline.ts';
import { pointAt } from '../../archive/read/points.ts';
import { parseBookkeeping } from '../../core/catalog/format.ts';
import { Layout } from '../../core/layout.ts';
import type { CoreParts } from '../../core/parts.ts';
import { timeOf } from '../../journal/archive-status.ts';
import type { ArchiveCommit, ArchiveLink } from '../../journal/format/archive-link.ts';
import { type Horizon, pastRetention } from '../../journal/format/state.ts';
import type { RecoverOptions } from './types.ts';

type Needs = Pick<CoreParts, 'etcd' | 'clock'>;

/** What a registry is rebuilt from. `link` is the one that it will have, and ends at the point that is recovered. */
export interface RecoverySource {
  contents: Contents;
  link: ArchiveLink;
  manifest: Manifest;
  checkpoint: Checkpoint;
  warnings: string[];
}

/** Chooses the timeline and the point to recover, and whether the registry then goes on in that timeline. */
export async function chooseSource(parts: Needs, bucket: Bucket, options: RecoverOptions): Promise<RecoverySource> {
  const { timeline: wanted, rev, signal } = options;
  const owner = await readOwner(bucket, signal);
  if (!owner) throw archiveUnavailable(bucket.location, 'cannot be found: that location has no file archive.json.');
  const commits = await lastCommits(bucket, options);
  for (const commit of commits.filter(({ timeline }) => timeline === (wanted ?? timeline))) {
    const contents = new Contents(new Timeline(bucket, commit.timeline));
    const manifest = await contents.manifest(commit.manifest, signal);
    // A timeline has a checkpoint from its first shipment on.
    if (!manifest.checkpoint) continue;
    const others = commits.filter((other) => other !== commit && other.through.rev > 0);
    if (wanted === undefined && isOfCopy(commit.timeline) && others.length > 0) throw ambiguous(bucket, commit, others);

    const through = rev === undefined ? commit.through : await earlierPoint(contents, manifest, rev, signal);
    const link: ArchiveLink = { location: bucket.location, registry: owner.registry, current: { ...commit, through } };
    // A copy must not purge or trim files that another registry is using, or that are kept from before a restore.
    const isCopy = commit !== commits[0] || (await isOwnerInEtcd(parts, owner, signal));
    if (isCopy || through.rev < commit.through.rev) {
      link.nextTimeline = newTimelineName(parts.clock.iso(), isCopy || isOfCopy(commit.timeline));
    }
    const warnings = others.map((other) => `The archive also has the timeline ${describe(other)}.`);
    if (wanted === undefined && others.length > 0) {
      warnings.push('The one that was written to last was taken. For another, recover with --timeline NAME.');
    }
    return { contents, link, manifest, checkpoint: manifest.checkpoint, warnings };
  }
  const message = `The archive at ${bucket.location} holds nothing to recover: nothing was shipped.`;
  throw new AnnalsError('NOT_FOUND', message);
}

/** Each timeline's last commit, the latest first. */
async function lastCommits(bucket: Bucket, { timeline: wanted, signal }: RecoverOptions): Promise<ArchiveCommit[]> {
  const names = (await bucket.folders(TIMELINES, signal)).sort();
  if (wanted !== undefined && !names.includes(wanted)) {
    const problem = `The archive at ${bucket.location} has no timeline ${JSON.stringify(wanted)}.`;
    throw new AnnalsError('NOT_FOUND', `${problem} Its timelines are: ${names.join(', ')}.`);
  }
  const commits: ArchiveCommit[] = [];
  for (const name of names) {
    const commit = await latestCommit(new Timeline(bucket, name), signal).catch((error: unknown) => {
      // Damage to another timeline is no obstacle to the one that was asked for.
      if (name === (wanted ?? name) || !hasCode(error, 'CORRUPT')) throw error;
      return undefined;
    });
    if (commit) commits.push(commit);
  }
  return commits.sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
}

async function earlierPoint(
  contents: Contents,
  manifest: Manifest,
  rev: number,
  signal?: AbortSignal,
): Promise<Horizon> {
  const { horizon, through } = manifest;
  if (rev < horizon.rev) throw pastRetention(rev, horizon);
  if (rev > through.rev)
    throw new AnnalsError('INVALID', `The archive ends at revision ${through.rev}, before ${rev}.`);
  return pointAt(contents, manifest, rev, signal);
}

/** Whether the registry that the archive belongs to is still there, under its own prefix in this etcd. */
async function isOwnerInEtcd({ etcd }: Needs, owner: ArchiveOwner, signal?: AbortSignal): Promise<boolean> {
  try {
    const [kv] = (await etcd.range({ get: new Layout(owner.prefix).archive }, { signal })).kvs;
    return kv !== undefined && parseBookkeeping<ArchiveLink>(kv).registry === owner.registry;
  } catch (error) {
    // This etcd user may be kept to its own prefix, so the owner may well be there.
    if (hasCode(error, 'FORBIDDEN')) return true;
    throw error;
  }
}

/** A copy may have been a rehearsal, or may have taken the original's place. Only the operator knows. */
function ambiguous({ location }: Bucket, latest: ArchiveCommit, others: readonly ArchiveCommit[]): AnnalsError {
  return new AnnalsError(
    'REFUSED',
    `The archive at ${location} was last written to by a recovered copy of its registry. Choose with --timeline NAME: ` +
      `${[latest, ...others].map(describe).join('; ')}.`,
  );
}

function describe({ timeline, through: { rev, clock } }: ArchiveCommit): string {
  return `${timeline}, which ends at revision ${rev}${clock ? ` (${timeOf(clock)})` : ''}`;
}
