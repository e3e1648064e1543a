import type { Entry, PrinterColumn, ViewOptions } from '../../client/index.ts';
import { NONE } from '../../keys/path.ts';
import {
  authorOf,
  columnsOf,
  companionOf,
  EVENTS,
  healthFields,
  type KindColumn,
  type ObjectHealth,
} from '../../kinds/index.ts';
import { printJson } from '../../text/index.ts';
import { readable, type Table, TREE_KINDS } from './scope.ts';
import type { Width } from './widths.ts';

/** A column of the table, beside the name, status, labels and age that all records have. */
export interface Column {
  title: string;
  width: Width;
  text: (entry: Entry, health: ObjectHealth) => string;
}

const HOLDS_OBJECTS = /^(resource|manifest\/.*)$/;
const PREVIEW_LENGTH = 200;

/** Every table has a status of its own. DATA would need each ConfigMap whole, and IP would crowd out the labels. */
const LEFT_OUT = new Set(['STATUS', 'HEALTH', 'DATA', 'IP']);
const WIDTHS: Record<string, Width> = {
  READY: [70, 0],
  RESTARTS: [80, 0],
  IMAGES: [170, 2],
  COUNT: [60, 0],
  MESSAGE: [200, 5],
};

function shownColumns(root: string, printer: readonly PrinterColumn[] = []): KindColumn[] {
  const isRepeated = (heading: string): boolean => LEFT_OUT.has(heading) || (root === EVENTS && heading === 'TYPE');
  return (
    columnsOf(root, printer)?.filter(
      ({ heading }, index) => index < printer.filter(({ wide }) => !wide).length || !isRepeated(heading),
    ) ?? []
  );
}

function holdsObjects(root: string): boolean {
  return columnsOf(root) !== undefined || HOLDS_OBJECTS.test(root);
}

/** How to read these collections for the tree or a table. Kubernetes objects are large, so only parts are read. */
export function viewOptionsFor(roots: readonly string[], printer?: readonly PrinterColumn[]): ViewOptions {
  if (!roots.every(holdsObjects)) return {};
  const fields = roots.flatMap((root) => [
    ...healthFields(root),
    ...healthFields(companionOf(root) ?? root),
    ...(columnsOf(root, printer) ?? []).flatMap(({ heading, fields: read }) =>
      ['DATA', 'IP'].includes(heading) && !printer ? [] : read,
    ),
  ]);
  return {
    aliases: roots.some((root) => TREE_KINDS.includes(root)),
    fields: [...new Set(['metadata.labels', 'metadata.creationTimestamp', ...fields])],
  };
}

/** `CLUSTER-IP` becomes `Cluster IP`. */
function titleOf(heading: string): string {
  const words = heading.charAt(0) + heading.slice(1).toLowerCase().replace('-', ' ');
  return words.replace(/\b(ip\b|cidr)/i, (letters) => letters.toUpperCase());
}

function preview({ value, withheld }: Entry): string {
  return withheld ? 'withheld' : printJson(value).slice(0, PREVIEW_LENGTH);
}

/** A collection's columns, the most telling first. `scoped` says that all rows are of one namespace. */
export function tableColumns({ root, segments, namespaced = true, printer }: Table, scoped: boolean): Column[] {
  const offset = root.split('/').length;
  const places = segments.slice(0, -1).flatMap((name, index): Column[] => {
    if (name === 'namespace' ? scoped || !namespaced : TREE_KINDS.includes(root)) return [];
    const text = ({ key }: Entry): string => readable(key.split('/')[offset + index] ?? NONE);
    return [{ title: name.charAt(0).toUpperCase() + name.slice(1), width: [110, 1], text }];
  });
  const own = shownColumns(root, printer).map(({ heading, text }): Column => {
    // Images are shown without their registry and folder.
    const shorten = (cell: string): string => (heading === 'IMAGES' ? cell.replaceAll(/[^,]*\//g, '') : cell);
    return {
      title: titleOf(heading),
      width: WIDTHS[heading] ?? [110, 1],
      text: ({ value }, health) => shorten(text(value, health)),
    };
  });
  const value: Column[] = holdsObjects(root) ? [] : [{ title: 'Value', width: [160, 5], text: preview }];
  const author: Column = { title: 'Changed by', width: [130, 1], text: (entry) => authorOf(entry) ?? '' };
  return [...places, ...own, ...value, ...(TREE_KINDS.includes(root) || root === EVENTS ? [] : [author])];
}
