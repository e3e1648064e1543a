import { AnnalsError, checkWhole, hasCode } from '../../../errors/index.ts';
import { openBucket } from '../../archive/buckets/open.ts';
import { copiedKeysSchema } from '../../archive/files/schemas.ts';
import { readState } from '../../archive/read/state.ts';
import { ARCHIVE_FORMAT, RECOVERING, type RegistryFormat } from '../../core/catalog/format.ts';
import { chunkFolder, piecesOf } from '../../core/codec/chunks.ts';
import { byPath, chunkRefOf, type StoredRecord } from '../../core/codec/envelope.ts';
import { formatCursor } from '../../core/cursor.ts';
import { DamagedArchiveError } from '../../core/errors.ts';
import { type Check, jsonBytes } from '../../core/etcd/types.ts';
import { timeOf } from '../../journal/archive-status.ts';
import type { Head } from '../../journal/format/revision.ts';
import { SEGMENT_BYTES } from '../../journal/format/segment.ts';
import type { Horizon } from '../../journal/format/state.ts';
import { allChanges } from '../../journal/read/reader.ts';
import { RecordSorter } from '../../journal/read/record-sorter.ts';
import { buildBase } from '../../journal/retain/base.ts';
import type { JournalParts } from '../../journal/seal/parts.ts';
import type { RequestState } from '../../requests/listing.ts';
import { claim } from './claim.ts';
import { editOnce, imported, Loader, takenOver } from './loader.ts';
import { chooseSource, type RecoverySource } from './recovery-source.ts';
import type { RecoverOptions, RecoveryReport } from './types.ts';

type Needs = Pick<JournalParts, 'settings' | 'etcd' | 'layout' | 'catalog' | 'clock' | 'journalStore' | 'editor'>;

/** Rebuilds a registry from its archive alone. History stays in the archive, and etcd gets the state at its end. */
export async function recover(parts: Needs, location: string, options: RecoverOptions): Promise<RecoveryReport> {
  checkWhole('rev', options.rev, 1);
  const bucket = await openBucket(location, parts.settings.timeout);
  try {
    return await rebuild(parts, await chooseSource(parts, bucket, options), options);
  } catch (cause) {
    if (!(cause instanceof DamagedArchiveError)) throw hasCode(cause, 'FENCED') ? takenOver() : cause;
    // A repair needs a working registry, so a recovery must not advise one.
    const earlier = "Or recover an earlier state with --rev: a file's name begins with the revision at which it ends.";
    const advice = `Put it back from a backup, and run the recovery again.${cause.isTable ? ` ${earlier}` : ''}`;
    throw new AnnalsError('CORRUPT', `${cause.problem} ${advice}`, { cause });
  } finally {
    bucket.close();
  }
}

async function rebuild(parts: Needs, source: RecoverySource, options: RecoverOptions): Promise<RecoveryReport> {
  const { etcd, layout, catalog, editor, journalStore } = parts;
  const { contents, link, manifest, checkpoint, warnings } = source;
  const commit = link.current;
  const { through } = commit;
  const { onProgress, signal } = options;
  await claim(parts, { through }, RECOVERING);
  const claimed = catalog.check;
  const loader = new Loader(etcd, claimed);

  let [records, collections] = [0, 0];
  for (const [path, value] of await contents.timeline.readJson(checkpoint.keys, copiedKeysSchema, signal)) {
    if (layout.keyOf(path).startsWith(layout.descriptors)) collections++;
    await loader.put(layout.keyOf(path), Buffer.from(value, 'base64'));
  }
  const byRev = new RecordSorter((a, b) => a.rev - b.rev || byPath(a, b));
  for await (const page of readState(contents, manifest, through.rev, { ...allChanges, signal })) {
    for (const record of page) {
      const ref = chunkRefOf(record.bytes);
      if (ref && !record.body) warnings.push(`The large value of ${record.path} was damaged before it was archived.`);
      const pieces = ref && record.body ? piecesOf(chunkFolder(layout, ref.id), record.body) : [];
      for (const { put, value } of pieces) await loader.put(put, value);
      await loader.put(layout.keyOf(record.path), ...imported(record));
    }
    await byRev.add(page);
    records += page.length;
    onProgress?.({ done: records });
  }
  await storeBase(parts, byRev, through, loader, claimed);

  // With the archive's last batch as the head, old cursors belong to this timeline.
  const time = timeOf(through.clock) ?? commit.time;
  if (through.batch) await loader.put(layout.head, jsonBytes({ batch: through.batch, time } satisfies Head));
  if (manifest.requests) {
    const dropped = { time: Date.parse(commit.time), rev: through.rev };
    await loader.put(layout.requestState, jsonBytes({ dropped } satisfies RequestState));
  }
  await loader.flush();
  const { rev } = await journalStore.now(signal);
  const format: RegistryFormat = {
    version: ARCHIVE_FORMAT,
    offset: catalog.format!.offset,
    importedThrough: rev,
    id: link.registry,
    ...(checkpoint.owned && { owned: true }),
  };
  const { batch, clock } = through;
  const state = { completeThrough: rev, floor: rev, last: through.rev, batch, clock, horizon: through };
  const also = [
    { put: layout.format, value: jsonBytes(format) },
    { put: layout.archive, value: jsonBytes(link) },
  ];
  await editOnce(editor, { state, also }, claimed);

  if (checkpoint.rev > through.rev) {
    warnings.push(
      `The consumers' cursors are from revision ${checkpoint.rev}, which is after the point that was recovered. A ` +
        'consumer that had come further reports TIMELINE_ENDED, and waits for seek() or rebuild().',
    );
  }
  const { timeline } = commit;
  const changes = through.rev === manifest.through.rev ? commit.changes : undefined;
  return {
    cursor: formatCursor(through),
    rev: through.rev,
    time: timeOf(clock),
    records,
    collections,
    changes,
    timeline,
    warnings,
  };
}

/** Stores the records as the journal's base too, so that the journal folds to the state. */
async function storeBase(
  { editor }: Needs,
  byRev: RecordSorter,
  horizon: Horizon,
  loader: Loader,
  claimed: Check,
): Promise<void> {
  let [after, pending, bytes]: [number, StoredRecord[], number] = [0, [], 0];
  const store = async (): Promise<void> => {
    await editOnce(editor, { add: await buildBase(pending, after, horizon) }, claimed);
    // This also renews the leases of the records that have a TTL.
    await loader.flush();
    [after, pending, bytes] = [pending.at(-1)!.rev, [], 0];
  };
  for await (const page of byRev.sorted()) {
    for (const record of page) {
      if (bytes >= SEGMENT_BYTES && record.rev !== pending.at(-1)!.rev) await store();
      pending.push(record);
      bytes += record.path.length + record.bytes.length;
    }
  }
  if (pending.length > 0) await store();
}
