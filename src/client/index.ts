export { AnnalsError, type ErrorCode, hasCode } from '../errors/index.ts';
export { decodeSegment, encodeSegment } from '../keys/path.ts';
export type {
  MirroredObject,
  Namespace,
  Pod,
  Service,
  WholeObject,
  WithOtherFields,
  Workload,
} from '../keys/schemas.ts';
export { type Client, createClient } from './client.ts';
export type * from './options.ts';
export { path, type Scope, type Selection, type ValueOf } from './selection.ts';
export { GatewayError } from './transport.ts';
export type * from './types.ts';
export type { Snapshot, View } from './view.ts';
