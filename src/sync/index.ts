export { apply } from './apply/apply.ts';
export { listReleases, type ReleaseSummary } from './apply/history.ts';
export {
  type ObjectDrift,
  reconcile,
  reconcileContinuously,
  type ReconcileOptions,
  type ReconcileResult,
  type SetDrift,
} from './apply/reconcile.ts';
export { rollback, type RollbackOptions } from './apply/rollback.ts';
export type {
  ObjectAction,
  ApplyOptions,
  ApplyProgress,
  ApplyResult,
  FieldChange,
  FieldConflict,
  ObjectFailure,
  ObjectId,
  ObjectResult,
  ReleaseOptions,
} from './apply/types.ts';
export { restore } from './restore/restore.ts';
export type { RestoredObject, RestoreObjectsOptions, RestoreObjectsResult } from './restore/types.ts';
export type { CredentialOptions } from '../kinds/index.ts';
export { type ClusterBinding, WrongClusterError } from './cluster-binding.ts';
export { InputError, type InputProblem } from '../text/index.ts';
export { type Manifest, type NamedObject, parseManifests } from './manifests/manifest.ts';
export { readManifests, type ReadManifestsOptions } from './manifests/read.ts';

export { listKinds } from '../insight/kinds.ts';
export { checkMirror, type MirrorCheckOptions, type MirrorCheckResult, type MirrorDrift } from './mirror/check.ts';
export { mirrorOnce, startMirror } from './mirror/mirror.ts';
export type { ResolvedScope } from './mirror/notes.ts';
export { ScopeNarrowedError } from './mirror/registry/inventory.ts';
export { type MirrorStatus, mirrorStatus } from './mirror/status.ts';
export type {
  MirrorContentOptions,
  Mirror,
  MirrorOptions,
  MirrorProblem,
  MirrorProgress,
  MirrorReport,
  MirrorScope,
} from './mirror/types.ts';

export type { AuditAccess } from './audit/access.ts';
export { auditKubeconfig, auditPolicy, type ReceiverAddress, webhookConfiguration } from './audit/configuration.ts';
export { importAuditLog, type AuditImportOptions, type AuditImportReport } from './audit/import.ts';
export type { AuditSource } from './audit/log-file.ts';
export { type AuditReceiver, type AuditReceiverOptions, createAuditReceiver } from './audit/receiver.ts';
