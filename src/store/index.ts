export type { Point, QueryOptions, Where } from '../query/index.ts';
export type { PatchOperation } from '../text/index.ts';
export type { CompactOptions, CompactReport } from './admin/compact.ts';
export type { EtcdStatus, RegistryStatus } from './admin/status.ts';
export type { CollectionInfo } from './core/catalog/catalog.ts';
export type { OffClock } from './core/clock/off-clocks.ts';
export { generateKey } from './core/codec/keyring.ts';
export type { ConsumerFailure, DroppedWork, StartingPoint } from './live/consume/bookmark.ts';
export type { ConsumeOptions, Consumer, Delivery, Handler } from './live/consume/consumer.ts';
export type { Replica } from './live/consume/controls.ts';
export type { ReplicaOptions } from './live/consume/runner.ts';
export type { RetryOptions } from './live/consume/failures.ts';
export type { Fold, ProjectionOutput } from './live/consume/fold.ts';
export type { Projection, ProjectOptions } from './live/consume/projection.ts';
export type { ConsumerStatus, Lag } from './live/consume/status.ts';
export type * from './live/controller/types.ts';
export { ConflictError, HistoryGoneError } from './core/errors.ts';
export type { Alarm, MemberStatus } from './core/etcd/admin.ts';
export { isChange } from '../events/index.ts';
export type { ArchiveStatus, ShippingFailure } from './journal/archive-status.ts';
export type { ArchiveOptions, Journal, JournalStatus } from './journal/journal.ts';
export type { ArchiveProgress } from './journal/retain/upkeep.ts';
export type { Retention } from './journal/retain/retention.ts';
export { limits } from './core/limits.ts';
export type { Notes } from './records/notes.ts';
export type * from './core/options.ts';
export type { CampaignOptions, Leadership } from './core/election/election.ts';
export type { RegisterOptions, Registration, RegistrationState } from './live/registration.ts';
export type { PurgedRecord, PurgeOptions, PurgeReport } from './admin/purge.ts';
export type { MirrorState } from './core/sources.ts';
export type { Scan } from './records/read/list.ts';
export type { UnrecordedOptions } from './records/read/unrecorded.ts';
export {
  connect,
  type Deletion,
  importRegistry,
  type LeaderOptions,
  recoverRegistry,
  type Registry,
} from './registry.ts';
export type { Indexer, IndexKey, ViewChange, ViewEntry } from './live/view/table.ts';
export type { View, ViewOptions } from './live/view/view.ts';
export type * from './admin/transfer/types.ts';
export type { DiffOptions } from './records/compare/diff.ts';
export type * from '../events/index.ts';
export type { RestoreReport, RestoreOptions } from './records/compare/restore.ts';
export type { VerifyOptions } from './admin/verify/inspect.ts';
export type { VerifyProblem, VerifyReport } from './admin/verify/verify.ts';
export type { GuardedObservable } from './live/guarded.ts';
export type { ConnectionStatus } from './live/health.ts';
export type { Watcher } from './live/watch/watcher.ts';
export type { StepOptions, Transaction } from './records/write/transaction.ts';
