import type { Definition } from './definition.ts';
import { ANY } from './path.ts';

const filingStarts = new WeakMap<Definition, number>();

/** The index, within a path, of the first segment that a record is filed by. The collection must declare one. */
export function filingStartOf(definition: Definition): number {
  const { root, segments, filedBy = [] } = definition;
  if (!filingStarts.has(definition))
    filingStarts.set(definition, root.split('/').length + segments.indexOf(filedBy[0]!));
  return filingStarts.get(definition)!;
}

/** The pattern of every path that a record could move to or have an alias at. Undefined if such records never move. */
export function homesOf(path: string, definition: Definition | undefined): string | undefined {
  if (!definition?.filedBy) return undefined;
  const { filedBy } = definition;
  return path
    .split('/')
    .toSpliced(filingStartOf(definition), filedBy.length, ...filedBy.map(() => ANY))
    .join('/');
}
