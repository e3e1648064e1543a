import type { WriteRequest } from '../../../events/index.ts';
import { jsonBytes } from '../../core/etcd/types.ts';
import { JournalChanged } from '../../journal/read/journal-store.ts';
import type { EditOptions } from '../../journal/seal/editor.ts';
import { listRequests, readPacks } from '../../requests/listing.ts';
import type { Contents } from '../files/contents.ts';
import { type Manifest, sumOf } from '../files/manifest.ts';
import type { RequestFile } from '../files/requests.ts';
import type { OpenArchive } from './committer.ts';
import type { ArchiveParts } from './parts.ts';

type Needs = Pick<ArchiveParts, 'etcd' | 'layout' | 'logger' | 'encoder' | 'committer'>;

const SHIPPED_TOGETHER = 65_536;

/** Copies the oldest requests that the archive lacks, and notes that etcd may drop them. It says whether more wait. */
export async function shipRequests(parts: Needs, archive: OpenArchive, options: EditOptions): Promise<boolean> {
  const { etcd, layout, encoder, committer } = parts;
  const { contents, manifest: basis } = archive;
  const { signal } = options;
  const listing = await listRequests(parts, undefined, signal);
  const waiting = listing.packs
    .filter(({ stored }) => stored > listing.shippedThrough)
    .sort((a, b) => a.stored - b.stored);
  if (waiting.length === 0) return false;
  let count = 0;
  const { stored } = waiting.find((pack) => (count += pack.count) >= SHIPPED_TOGETHER) ?? waiting.at(-1)!;
  const requests: WriteRequest[] = [];
  const taken = waiting.filter((pack) => pack.stored <= stored);
  for await (const some of readPacks(parts, taken, listing.rev)) requests.push(...some);

  const shipment = { requests, stored, files: await contents.requestFiles(basis, signal) };
  const files = await encoder.run('requests', contents.timeline, shipment, signal);
  const edit = (manifest: Manifest): Promise<Manifest> => {
    if (manifest.requests?.list.name !== basis.requests?.list.name) throw new JournalChanged();
    return withRequestFiles(contents, manifest, files, signal);
  };
  await committer.commit(archive, edit, options);
  // If this is lost, the same requests are only shipped again.
  const state = jsonBytes({ ...listing.state, shipped: { timeline: contents.timeline.name, rev: stored } });
  const success = [{ put: layout.requestState, value: state }];
  const { succeeded } = await etcd.txn({ checks: [listing.unchanged], success }, { signal });
  return !succeeded || taken.length < waiting.length;
}

/** The manifest with only those of its tables of requests that `isKept` accepts. */
export async function keepRequestFiles(
  contents: Contents,
  manifest: Manifest,
  isKept: (file: RequestFile) => boolean,
  signal?: AbortSignal,
): Promise<Manifest> {
  const files = await contents.requestFiles(manifest, signal);
  return files.every(isKept) ? manifest : withRequestFiles(contents, manifest, files.filter(isKept), signal);
}

async function withRequestFiles(
  { timeline }: Contents,
  manifest: Manifest,
  files: readonly RequestFile[],
  signal?: AbortSignal,
): Promise<Manifest> {
  const list = await timeline.writeJson('manifests', manifest.through.rev, files, signal);
  return { ...manifest, requests: { list, bytes: sumOf([list, ...files], ({ bytes }) => bytes) } };
}
