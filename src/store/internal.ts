// What the other layers of Annals need of the store beyond its public API. None of it is promised to users.
export { parseLocation } from './archive/buckets/location.ts';
export { jsonSchemaOf } from './core/catalog/descriptor.ts';
export type { Clock } from './core/clock/clock.ts';
export { CLUSTER_NAME, inCluster } from './core/clusters.ts';
export { entryOf } from './core/codec/codec.ts';
export { type Concealment, rememberShown, shownForm } from './core/codec/concealed.ts';
export { type Meta, metaOf, setTime, type StoredRecord } from './core/codec/envelope.ts';
export { Keyring } from './core/codec/keyring.ts';
export type { Coverage, CoverageMark } from './core/coverage.ts';
export { formatCursor, markOf, parseCursor, type Position, withMark } from './core/cursor.ts';
export { DamagedArchiveError, notFound, OwnedRecordError } from './core/errors.ts';
export { behindReason, notesOfSource, partsOf, stalenessFrom, stalenessWithin } from './core/sources.ts';
export { againIfTrimmed } from './core/trimmed.ts';
export type { ReaderRun } from './live/consume/reader.ts';
export type { DirectWatch, WatchSink } from './live/watch/subscription.ts';
export type { TimeSpan } from './requests/listing.ts';
export { identityOf } from './requests/packs.ts';
export type { SavedRef } from './records/saved-versions.ts';
export type { BuiltInRules, ClearVersion, Concealer } from './archive/encode/rules.ts';
export { Encoder } from './archive/encode/encoder.ts';
export { labelsOfRecord } from './archive/encode/labels.ts';
export { factsInCell, valueInCell } from './archive/files/stored-cell.ts';
export type { RevisionRange } from './journal/format/revision.ts';
export type { RowLabels } from './journal/read/archived.ts';
export { CACHE_FOLDER, defaultCacheDirectory, dropOutdated, RUNNING } from './records/tables/cache-folders.ts';
export type { TableEvent } from './records/tables/table-events.ts';
export type { ChangeSource } from './records/tables/change-sources.ts';
export type { TableReader } from './records/tables/table-reader.ts';
export type { ArchiveHoldUp } from './journal/archive-status.ts';

/** Loads what the thread that writes the archive's files runs. No other thread needs it. */
export function loadArchiveJobs(): Promise<typeof import('./archive/encode/serve.ts')> {
  return import('./archive/encode/serve.ts');
}
