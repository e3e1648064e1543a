export { AnnalsError, type ErrorCode, hasCode } from '../errors/index.ts';
export { type ClientSet, type ClientSetOptions, createClientSet } from './client-set.ts';
export { type ConfigSource, loadRestConfig } from './config/load.ts';
export type { ExecPlugin, Impersonation, RestConfig } from './config/rest-config.ts';
export type { DynamicClient, ResourceClient } from './dynamic/client.ts';
export type { RestMapping } from './dynamic/discovery.ts';
export type { ListReason, ListWatchEvent, ListWatchOptions } from './dynamic/list-watch.ts';
export type {
  ServerSideApplyOptions,
  DeleteOptions,
  GetOptions,
  ListOptions,
  ObjectList,
  PatchOptions,
  Selectors,
  WatchEvent,
  WatchOptions,
  WriteOptions,
} from './dynamic/options.ts';
export type { ResourceType, RestMapper } from './dynamic/rest-mapper.ts';
export { formatSelector, type LabelSelector, type SelectorSpec } from './dynamic/selector.ts';
export {
  type ApiStatus,
  isMissingObject,
  isTransient,
  KubeApiError,
  type StatusCause,
  UnknownResourceError,
} from './errors.ts';
export type { CallOptions, HttpClient, HttpRequest, HttpResponse } from './http/client.ts';
export type { LibraryApi } from './library-clients.ts';
export type {
  GroupVersionKind,
  GroupVersionResource,
  KubeObject,
  KubeObjectBase,
  ManagedFieldsEntry,
  ObjectMeta,
  OwnerReference,
  StatusCondition,
  Stored,
} from './objects.ts';

export {
  clusterUID,
  detectWorkload,
  resourceExists,
  resourcesExist,
  resourcesNotExist,
  type DetectedWorkload,
} from './helpers/inspect.ts';
export {
  ensureOwnerReferenceForItems,
  ensureOwnerReferenceForSelector,
  type Owner,
  ownerReferenceTo,
  PartialFailureError,
  removeOwnerReferenceForItems,
  removeOwnerReferenceForSelector,
} from './helpers/owners.ts';
export { untilHasAnnotation, untilHasLabel, type UntilOptions, waitUntilDeleted } from './helpers/until.ts';
export {
  applyLabels,
  createOrPatch,
  patch,
  patchObject,
  type Transform,
  tryUpdate,
  updateStatus,
  type Verb,
  type WriteResult,
} from './helpers/update.ts';

export type { CrdCallOptions, CrdClient, CrdClientOptions, EnsureOptions, EnsureResult } from './crd/client.ts';
export { assertCRD, diffCRD } from './crd/diff.ts';
export { BreakingChangeError, type RejectedObject } from './crd/refusal.ts';
export type {
  CrdChange,
  CrdNames,
  CrdSchema,
  CrdVersion,
  CustomResourceDefinition,
  PrinterColumn,
} from './crd/types.ts';

export {
  annotationWait,
  completionWait,
  conditionWait,
  deletionWait,
  labelWait,
  readinessWait,
} from './wait/conditions.ts';
export { type LastSeen, StatusFailedError, WaitError, WaitSkippedError, WaitTimeoutError } from './wait/errors.ts';
export { FakeWaiter } from './wait/fake-waiter.ts';
export { readinessOf } from './wait/readiness.ts';
export type {
  AwaitedResource,
  ConditionContext,
  ConditionFn,
  ObjectLocation,
  Verdict,
  Waiter,
  WaitOptions,
  WaitProgress,
  WaitRequest,
  WaitResult,
  WaitTarget,
} from './wait/types.ts';
export { createWaiter } from './wait/waiter.ts';

export type { CustomResourceClient } from './typed/client.ts';
export {
  type CustomResource,
  type CustomResourceOptions,
  defineCustomResource,
  type CustomClientOptions,
} from './typed/define.ts';
export type { CustomCollection, CustomModel, CustomObject, CustomItem, ObjectOf } from './typed/model.ts';

export { Resource, type ResourceObject, ResourcesConfig, type ResourcesConfigObject } from './pool/kinds.ts';
export type { NeedsProblem } from './pool/needs.ts';
export {
  type AcquireOptions,
  type Holding,
  NoResourceAvailableError,
  type PoolResource,
  ResourcePool,
} from './pool/pool.ts';
