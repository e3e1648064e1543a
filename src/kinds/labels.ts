import { isStatusOnly } from './changes.ts';
import { labelsOfPath } from './names.ts';
import { textAt } from './values.ts';

/** What the archive and SQL say of a built-in record. A value is undefined if it is absent, or cannot be read. */
export function labelsOfChange(
  path: string,
  value: unknown,
  previous: unknown,
): ReturnType<typeof labelsOfPath> & { uid: string | undefined; statusOnly: boolean } {
  const object = value ?? previous;
  const statusOnly = value !== undefined && previous !== undefined && isStatusOnly(path, previous, value);
  return { ...labelsOfPath(path, object), uid: textAt(object, 'metadata.uid') || undefined, statusOnly };
}
