import { withoutCredentials } from '../../gateway/access/credentials.ts';
import type { Entry, ListSummary } from '../../store/index.ts';
import { printJson } from '../../text/index.ts';
import { type Format, printData, toJson, toYaml } from '../terminal/formats.ts';
import { drained, print, warn, write } from '../terminal/output.ts';
import { type Cell, printTable, Table } from '../terminal/table.ts';
import { clip, safe } from '../terminal/text.ts';
import { formatAge, formatInstant } from '../terminal/time.ts';
import { columnsOf, isObject } from './columns.ts';
import { manifestOf, obstacleTo } from './manifest.ts';

/** A table is aligned over this many rows at a time, which bounds its memory. */
export const TABLE_BATCH = 2000;
const CELL_LENGTH = 80;

/** Prints entries as they come, and then what is known of the whole list. */
interface ListPrinter {
  add(entry: Entry): void | Promise<void>;
  end?(summary: ListSummary): void | Promise<void>;
}

/** A value on one line of a table, unless it is secret. */
export function preview(value: unknown, encrypted: boolean | undefined, length = CELL_LENGTH): string {
  return encrypted ? '(encrypted)' : clip(printJson(value) ?? '(none)', length);
}

/** Prints one entry. For people, that is who wrote it, when and why, and then its value. */
export async function printEntry(format: Format, entry: Entry): Promise<void> {
  if (format === 'name') return print(safe(entry.key));
  if (format === 'manifest') return printData('yaml', manifestOf(entry));
  if (format !== 'table') return printData(format, entry);
  const { key, rev, createRev, time, actor, manager, release, reason, aliasOf, ttl, value } = entry;
  const facts = {
    Key: key,
    'Alias of': aliasOf,
    Revision: rev === createRev ? rev : `${rev} (created at ${createRev})`,
    Written: time && formatInstant(time),
    Actor: actor,
    Manager: manager,
    Release: release,
    Reason: reason,
    TTL: ttl && `${ttl}s`,
  };
  const rows = Object.entries(facts).filter(([, fact]) => fact !== undefined);
  printTable(
    undefined,
    rows.map(([name, fact]) => [{ text: name, style: 'bold' }, fact]),
  );
  print(`\n${toJson(value, 2)}`);
}

/** Prints every entry in bounded memory, and returns how many there were. Ages count up to `now`. */
export async function printEntries(
  format: Format,
  entries: AsyncIterable<Entry> | Iterable<Entry>,
  summary: () => ListSummary,
  now: number,
): Promise<number> {
  const printer = PRINTERS[format](now);
  let printed = 0;
  for await (const entry of entries) {
    await printer.add(entry);
    await drained();
    printed++;
  }
  await printer.end?.(summary());
  return printed;
}

const PRINTERS: Record<Format, (now: number) => ListPrinter> = {
  name: () => ({ add: ({ key }) => print(safe(key)) }),
  jsonl: () => ({ add: (entry) => print(toJson(entry)) }),
  json: jsonPrinter,
  yaml: yamlPrinter,
  manifest: manifestPrinter,
  table: tablePrinter,
};

function jsonPrinter(): ListPrinter {
  let started = false;
  return {
    add(entry) {
      write(`${started ? ',' : '{\n  "items": ['}\n${toJson(entry, 2).replace(/^/gm, '    ')}`);
      started = true;
    },
    end: (summary) => print(`${started ? '\n  ]' : '{\n  "items": []'},${toJson(summary, 2).slice(1)}`),
  };
}

function yamlPrinter(): ListPrinter {
  let started = false;
  return {
    async add(entry) {
      write(`${started ? '' : 'items:\n'}${await toYaml([entry])}`);
      started = true;
    },
    end: (summary) => printData('yaml', started ? summary : { items: [], ...summary }),
  };
}

function manifestPrinter(): ListPrinter {
  return {
    async add(entry) {
      const obstacle = obstacleTo(entry);
      if (obstacle) warn(`Left out: ${obstacle.message}`);
      else write(`---\n${await toYaml(manifestOf(entry))}`);
    },
  };
}

/** Entries come in path order, so a new table begins whenever a collection has other columns than the last. */
function tablePrinter(now: number): ListPrinter {
  let current: { headings: string; table: Table } | undefined;
  return {
    add(entry) {
      const row = rowOf(entry, now);
      const headings = Object.keys(row);
      if (current?.headings !== headings.join()) {
        current?.table.flush();
        if (current) print();
        current = { headings: headings.join(), table: new Table(headings) };
      }
      current.table.add(Object.values(row));
      if (current.table.pending >= TABLE_BATCH) current.table.flush();
    },
    end: () => current?.table.flush(),
  };
}

function rowOf({ key, value: whole, rev, time, actor, encrypted }: Entry, now: number): Record<string, Cell> {
  const value = withoutCredentials(key, whole);
  const columns = columnsOf(key, value);
  if (!columns) {
    return { KEY: key, REV: rev, CHANGED: formatAge(time, now), BY: actor, VALUE: preview(value, encrypted) };
  }
  const cells = Object.entries(columns).map(([heading, cell]) => [heading, clip(`${cell ?? '-'}`, CELL_LENGTH)]);
  const created = (isObject(value) && value.metadata.creationTimestamp) || time;
  return { KEY: key, ...(Object.fromEntries(cells) as Record<string, Cell>), AGE: formatAge(created, now) };
}
