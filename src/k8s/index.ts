export { AnnalsError, type ErrorCode } from '../errors/index.ts';
export { type ClientSet, type ClientSetOptions, createClientSet } from './client-set.ts';
export { type ConfigSource, loadRestConfig } from './config/load.ts';
export type { ExecPlugin, Impersonation, RestConfig } from './config/rest-config.ts';
export type { DynamicClient } from './dynamic/client.ts';
export type { RestMapping } from './dynamic/discovery.ts';
export type { ListReason, ListWatchEvent, ListWatchOptions } from './dynamic/list-watch.ts';
export type {
  ApplyOptions,
  DeleteOptions,
  GetOptions,
  ListOptions,
  ObjectList,
  PatchOptions,
  WatchEvent,
  WatchOptions,
  WriteOptions,
} from './dynamic/options.ts';
export type { ResourceClient } from './dynamic/resource-client.ts';
export type { ResourceType, RestMapper } from './dynamic/rest-mapper.ts';
export { formatSelector, type LabelSelector } from './dynamic/selector.ts';
export { isMissingObject, isTransient, KubeApiError, type StatusCause, UnknownResourceError } from './errors.ts';
export type { CallOptions, HttpClient, HttpRequest, HttpResponse } from './http/client.ts';
export {
  apiVersionOf,
  type GroupVersionKind,
  type GroupVersionResource,
  type KubeObject,
  type KubeResource,
  type ManagedFieldsEntry,
  type ObjectMeta,
  type OwnerReference,
  parseApiVersion,
  type StatusCondition,
  type Stored,
} from './objects.ts';
