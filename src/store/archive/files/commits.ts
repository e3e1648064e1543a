import { randomBytes } from 'node:crypto';
import * as z from 'zod';
import { AnnalsError } from '../../../errors/index.ts';
import { ARCHIVE_FORMAT } from '../../core/catalog/format.ts';
import { padded } from '../../core/layout.ts';
import type { ArchiveCommit, ArchiveLink } from '../../journal/format/archive-link.ts';
import { joinTimes } from '../../journal/format/times.ts';
import { archiveUnavailable, type Bucket } from '../buckets/bucket.ts';
import { type Manifest, totalsOf } from './manifest.ts';
import { commitSchema, valueIn } from './schemas.ts';
import type { Timeline } from './timeline.ts';

// These are the two kinds of file that are found by their names alone: the one that says whose archive this is, and
// the copies of the commits.

const OWNER_FILE = 'archive.json';
const OF_COPY = '-copy';
const COMMITS = 'commits/';
/** How often a commit is looked for that is gone when it is read. If it always is, its name belongs to no file. */
const MOST_ATTEMPTS = 10;
const COMMIT_NAME = /\/commits\/(\d{16})\.json$/;

const ownerSchema = z.object({ format: z.int(), registry: z.string(), prefix: z.string() });

/** The registry that an archive belongs to: its id, and the prefix that it had when the archive was set. */
export type ArchiveOwner = z.infer<typeof ownerSchema>;

/** Undefined if the location holds no archive. */
export async function readOwner(bucket: Bucket, signal?: AbortSignal): Promise<ArchiveOwner | undefined> {
  const bytes = await bucket.get(OWNER_FILE, undefined, signal);
  if (!bytes) return undefined;
  const owner = valueIn(bytes, ownerSchema);
  if (!owner)
    throw archiveUnavailable(bucket.location, `has a file ${OWNER_FILE} that is damaged, or is not Annals's.`);
  if (owner.format <= ARCHIVE_FORMAT) return owner;
  throw new AnnalsError(
    'UNSUPPORTED_FORMAT',
    `The archive at ${bucket.location} is in format ${owner.format}, and this Annals knows formats up to ${ARCHIVE_FORMAT}. Upgrade Annals.`,
  );
}

/** Marks a location as a registry's archive, unless it has an owner already. It returns the owner. */
export async function claimLocation(
  bucket: Bucket,
  { registry, prefix }: Omit<ArchiveOwner, 'format'>,
  signal?: AbortSignal,
): Promise<ArchiveOwner> {
  const owner = { format: ARCHIVE_FORMAT, registry, prefix };
  await bucket.prepare(signal);
  const isNew = await bucket.create(OWNER_FILE, Buffer.from(`${JSON.stringify(owner)}\n`), signal);
  return isNew ? owner : (await readOwner(bucket, signal))!;
}

/** Fails unless the location holds this registry's archive. An empty directory may be an unmounted volume. */
export async function checkOwner(
  bucket: Bucket,
  { registry }: Pick<ArchiveLink, 'registry'>,
  signal?: AbortSignal,
): Promise<ArchiveOwner> {
  const owner = await readOwner(bucket, signal);
  if (owner?.registry === registry) return owner;
  const problem = owner
    ? `cannot be reached: that location holds the archive of another registry, whose prefix is ${owner.prefix}.`
    : `cannot be reached: that location has no file ${OWNER_FILE}, so it is not the one that was written to.`;
  throw archiveUnavailable(bucket.location, `${problem} Check the machine, the mount or the AWS_* settings.`);
}

/** A name for a new timeline. Names sort by the time at which they were chosen. */
export function newTimelineName(time: string, isCopy = false): string {
  return `${time.replaceAll(/[-:]|\.\d+/g, '')}-${randomBytes(3).toString('hex')}${isCopy ? OF_COPY : ''}`;
}

/** Whether a timeline belongs to a registry that was recovered beside the original. */
export function isOfCopy(timeline: string): boolean {
  return timeline.endsWith(OF_COPY);
}

/** Stores a manifest, and gives the commit that would make it current. */
export async function commitOf(
  timeline: Timeline,
  manifest: Manifest,
  facts: Pick<ArchiveCommit, 'generation' | 'epoch' | 'time'>,
  signal?: AbortSignal,
): Promise<ArchiveCommit> {
  const { horizon, through } = manifest;
  const ref = await timeline.writeJson('manifests', through.rev, manifest, signal);
  const totals = { ...totalsOf(manifest), times: joinTimes([...manifest.pages, ...manifest.files]) };
  return { timeline: timeline.name, ...facts, id: newId(), manifest: ref, horizon, through, ...totals };
}

export function newId(): string {
  return randomBytes(8).toString('hex');
}

/** The number of the commit that an object holds. Undefined for any other object. */
export function generationOf(name: string): number | undefined {
  const [, digits] = COMMIT_NAME.exec(name) ?? [];
  return digits === undefined ? undefined : Number(digits);
}

function commitName(generation: number): string {
  return `${COMMITS}${padded(generation)}.json`;
}

/** Copies a commit to the archive, unless its number is taken. It returns the commit that has the number. */
export async function publish(timeline: Timeline, commit: ArchiveCommit, signal?: AbortSignal): Promise<ArchiveCommit> {
  const name = commitName(commit.generation);
  for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
    const isNew = await timeline.bucket.create(timeline.folder + name, Buffer.from(JSON.stringify(commit)), signal);
    const holder = isNew ? commit : await readCommit(timeline, commit.generation, signal);
    if (holder) return holder;
  }
  throw timeline.badFile(name, 'damaged');
}

/** The last commit that the archive has of a timeline. */
export async function latestCommit(timeline: Timeline, signal?: AbortSignal): Promise<ArchiveCommit | undefined> {
  for (let attempt = 1; ; attempt++) {
    let generation = 0;
    for await (const { name } of timeline.bucket.list(timeline.folder + COMMITS, signal)) {
      generation = Math.max(generation, generationOf(name) ?? 0);
    }
    if (generation === 0) return undefined;
    // It is gone if many newer commits have come since the listing.
    const commit = await readCommit(timeline, generation, signal);
    if (commit) return commit;
    if (attempt === MOST_ATTEMPTS) throw timeline.badFile(commitName(generation), 'missing');
  }
}

async function readCommit(
  timeline: Timeline,
  generation: number,
  signal?: AbortSignal,
): Promise<ArchiveCommit | undefined> {
  const bytes = await timeline.bucket.get(timeline.folder + commitName(generation), undefined, signal);
  const commit = bytes && valueIn(bytes, commitSchema);
  if (!bytes || commit?.generation === generation) return commit;
  throw timeline.badFile(commitName(generation), 'damaged');
}
