export { collection, Kind } from './built-in.ts';
export { any, type Collection, type CollectionOptions, defineCollection } from './collection.ts';
export type { Definition, Upgrade } from './definition.ts';
export type { Filter, Key, Selection, ValueOf } from './key.ts';
export { decodeSegment, encodeSegment, NONE } from './path.ts';
export type { MirroredObject, Namespace, Pod, Service, WholeObject, WithOtherFields, Workload } from './schemas.ts';
export { filter, key } from './shorthands.ts';
