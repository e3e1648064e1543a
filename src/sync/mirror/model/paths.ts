import { encodeSegment, refuseOverlong } from '../../../keys/path.ts';

/** A collection's root, followed by the escaped segments. Fails with `TOO_LARGE` if no key could be that long. */
export function pathOf(root: string, ...segments: string[]): string {
  const path = [root, ...segments.map(encodeSegment)].join('/');
  refuseOverlong(path);
  return path;
}

/** The path of a collection's records in one namespace, or without a namespace, of the whole collection. */
export function pathInNamespace(collection: string, namespace: string | undefined): string {
  return namespace ? `${collection}/${namespace}` : collection;
}
