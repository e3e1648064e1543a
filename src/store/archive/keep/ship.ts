import { mapAhead } from '../../../async/index.ts';
import { isBuiltIn } from '../../core/catalog/catalog.ts';
import { parseBookkeeping } from '../../core/catalog/format.ts';
import { chunkFolder, readPieces } from '../../core/codec/chunks.ts';
import { chunkRefOf } from '../../core/codec/envelope.ts';
import type { Revision, RevisionRange } from '../../journal/format/revision.ts';
import { type PackedSegment, Segment } from '../../journal/format/segment.ts';
import type { Horizon } from '../../journal/format/state.ts';
import { JournalChanged, type JournalView } from '../../journal/read/journal-store.ts';
import { SHIPMENT_BYTES } from '../../journal/retain/upkeep.ts';
import type { EditOptions } from '../../journal/seal/editor.ts';
import type { Shipment } from '../encode/jobs.ts';
import type { RegistryFacts } from '../encode/rules.ts';
import { emptyManifest, type Manifest } from '../files/manifest.ts';
import { isSameCheckpoint, takeCheckpoint } from './checkpoint.ts';
import type { OpenArchive } from './committer.ts';
import type { ArchiveParts } from './parts.ts';

type Needs = Pick<ArchiveParts, 'settings' | 'etcd' | 'layout' | 'catalog' | 'journalStore' | 'encoder' | 'committer'>;

/** Small changes cost the encoder far more memory than their bytes, so their number is limited too. */
const MOST_CHANGES = 50_000;

/** Ships the oldest sealed history that the archive lacks, as one file. It returns the revision that it reached. */
export async function shipNext(parts: Needs, archive: OpenArchive, options: EditOptions): Promise<number> {
  const { signal } = options;
  const { manifest: basis, contents } = archive;
  const view = await parts.journalStore.view(signal);
  if (view.archive?.current.id !== archive.link.current.id) throw new JournalChanged();
  const { horizon } = view.state;
  if (horizon.rev > basis.through.rev && basis.horizon.rev === basis.through.rev) {
    // etcd dropped history while an empty timeline was being started, so the timeline must begin later.
    const restart = (manifest: Manifest): Manifest => {
      if (manifest.through.rev !== basis.through.rev) throw new JournalChanged();
      return emptyManifest(horizon);
    };
    await parts.committer.commit(archive, restart, options);
    return basis.through.rev;
  }
  const { end, ...shipment } = await gather(parts, view, { after: basis.through.rev, through: Infinity }, signal);
  const checkpoint = await takeCheckpoint(parts, archive, end.rev, signal);
  const hasChanges = shipment.segments.length > 0;
  if (!hasChanges && isSameCheckpoint(checkpoint, basis.checkpoint) && basis.checkpoint!.rev <= basis.through.rev)
    return end.rev;

  const input = hasChanges && { ...shipment, registry: await registryFacts(parts, archive, signal) };
  const shipped = input && (await parts.encoder.run('ship', contents.timeline, input, signal));
  const append = (manifest: Manifest): Manifest => {
    if (manifest.through.rev !== basis.through.rev) throw new JournalChanged();
    const advanced = { ...manifest, through: end, checkpoint };
    if (!shipped) return advanced;
    // Nothing happened between the last file's end and this one's start, so the two are made to adjoin.
    const after = (manifest.files.at(-1) ?? manifest.pages.at(-1))?.through ?? manifest.horizon.rev;
    return {
      ...advanced,
      files: [...manifest.files, { ...shipped.file, after }],
      lost: [...manifest.lost, ...shipped.lost],
    };
  };
  await parts.committer.commit(archive, append, options);
  return end.rev;
}

/** As much of a range's sealed history as makes one file, from its start, and the point where that ends. */
export async function gather(
  parts: Needs,
  { index, sealed, state }: JournalView,
  range: RevisionRange,
  signal?: AbortSignal,
): Promise<Shipment & { end: Horizon }> {
  const segments: PackedSegment[] = [];
  const chunks = new Map<string, Uint8Array>();
  const endingAt = ({ rev, batch, clock }: Horizon): Shipment & { end: Horizon } => {
    return { span: { after: range.after, through: rev, batch }, segments, chunks, end: { rev, batch, clock } };
  };
  let [bytes, changes] = [0, 0];
  // Beside busy writers each call to etcd waits for its turn, so one segment at a time would fall behind them.
  const fetched = mapAhead(index.find(range), async (summary): Promise<PackedSegment> => {
    return { summary, bytes: await parts.journalStore.bytesOf(summary, signal) };
  });
  for await (const segment of fetched) {
    const { summary } = segment;
    segments.push(segment);
    bytes += summary.rawBytes;
    changes += summary.changes;
    // One small segment may refer to gigabytes of large values, so a file can end inside it.
    const revisions =
      Object.keys(summary.chunks).length > 0 ? await new Segment(segment.bytes, summary).revisions() : [];
    for (const revision of revisions.filter(({ rev }) => rev > range.after && rev <= range.through)) {
      bytes += await fetchChunks(parts, segment, revision, chunks, signal);
      if (bytes >= SHIPMENT_BYTES && revision !== revisions.at(-1)) return endingAt(revision);
    }
    const isFull = bytes >= SHIPMENT_BYTES || changes >= MOST_CHANGES;
    if (isFull && summary.through < state.last)
      return endingAt({ ...summary, rev: summary.through, clock: summary.lastClock });
  }
  return endingAt({ ...sealed, clock: state.clock });
}

/** Adds a revision's large values to `chunks`, and returns their size. A damaged one is archived as missing. */
async function fetchChunks(
  { etcd, layout, journalStore }: Needs,
  { summary }: PackedSegment,
  { changes }: Revision,
  chunks: Map<string, Uint8Array>,
  signal?: AbortSignal,
): Promise<number> {
  let bytes = 0;
  for (const stored of changes.flatMap(({ record, previous }) => [record, previous])) {
    const ref = stored && chunkRefOf(stored.bytes);
    if (!ref) continue;
    const body = chunks.get(ref.id) ?? (await readPieces(etcd, chunkFolder(layout, ref.id), ref.crc, { signal }));
    if (body) chunks.set(ref.id, body);
    else if (!(await journalStore.view(signal)).index.has(summary)) throw new JournalChanged();
    bytes += ref.bytes;
  }
  return bytes;
}

export async function registryFacts(
  { settings, etcd, layout, catalog }: Pick<Needs, 'settings' | 'etcd' | 'layout' | 'catalog'>,
  { cluster }: Pick<OpenArchive, 'cluster'>,
  signal?: AbortSignal,
): Promise<RegistryFacts> {
  const facts: RegistryFacts = {
    cluster,
    collections: catalog.definitions.map((definition) => {
      return { root: definition.root, segments: definition.segments, isBuiltIn: isBuiltIn(definition) };
    }),
    settings: {},
    keyring: settings.keyring,
  };
  for (const { settingsNote } of catalog.sources) {
    const [kv] = (await etcd.range({ get: layout.notes + settingsNote }, { signal })).kvs;
    if (kv) facts.settings[settingsNote] = parseBookkeeping(kv);
  }
  return facts;
}
