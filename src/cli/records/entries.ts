import { withoutCredentials } from '../../insight/credentials.ts';
import {
  authorOf,
  type CellContext,
  cellsOf,
  companionOf,
  describeUser,
  isKubeObject,
  type ObjectHealth,
} from '../../kinds/index.ts';
import type { Entry, ListSummary, PrinterColumn } from '../../store/index.ts';
import { type OutputFormat, printData, toJson, toYaml } from '../terminal/formats.ts';
import { itemPrinter, type ItemPrinter } from '../terminal/items.ts';
import { drained, print, warn, write } from '../terminal/output.ts';
import { type Cell, printTable, TextTable } from '../terminal/table.ts';
import { clip, safe } from '../terminal/text.ts';
import { formatAge, formatInstant } from '../terminal/time.ts';
import { preview } from './fields.ts';
import { obstacleTo } from './manifest.ts';

/** A table is aligned over this many rows at a time, which bounds its memory. */
export const TABLE_BATCH = 2000;
const CELL_LENGTH = 80;

/** What a printer needs to know beside its entries. */
interface PrintContext {
  /** The time up to which ages count, in milliseconds. */
  now: number;
  /** The health of a node's other record, given that record's path. */
  healthAt: (path: string) => Promise<ObjectHealth | undefined>;
  /** The columns of the custom kind that a path lies in. */
  printerAt: (path: string) => Promise<PrinterColumn[] | undefined>;
  manifestOf: (entry: Entry) => Promise<object>;
}

/** Prints one entry. The table format shows who wrote the entry, when and why, and then its value. */
export async function printEntry(
  format: Exclude<OutputFormat, 'manifest'>,
  entry: Entry,
  health?: string,
): Promise<void> {
  if (format === 'name') return print(safe(entry.key));
  if (format !== 'table') return printData(format, entry);
  const { key, rev, createRev, time, user, actor, owner, manager, release, reason, aliasOf, ttl, value } = entry;
  const facts = {
    Key: key,
    'Alias of': aliasOf,
    Status: health,
    Revision: rev === createRev ? rev : `${rev} (created at ${createRev})`,
    Written: time && formatInstant(time),
    User: user && describeUser(user),
    Groups: user?.groups?.join(', '),
    Client: user && ([user.agent, user.address].filter(Boolean).join(' from ') || undefined),
    [owner === 'mirror' ? 'Recorded by' : 'Actor']: actor,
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

/** Prints every entry in bounded memory, and returns how many there were. */
export async function printEntries(
  format: OutputFormat,
  entries: AsyncIterable<Entry> | Iterable<Entry>,
  summary: () => ListSummary,
  context: PrintContext,
): Promise<number> {
  const printer = printerOf(format, context);
  let printed = 0;
  for await (const entry of entries) {
    await printer.add(entry);
    await drained();
    printed++;
  }
  await printer.end?.(summary());
  return printed;
}

function printerOf(format: OutputFormat, context: PrintContext): ItemPrinter<Entry> {
  if (format === 'name') return { add: ({ key }) => print(safe(key)) };
  if (format === 'manifest') return manifestPrinter(context);
  return format === 'table' ? tablePrinter(context) : itemPrinter(format, 'items');
}

function manifestPrinter({ manifestOf }: PrintContext): ItemPrinter<Entry> {
  return {
    async add(entry) {
      const obstacle = obstacleTo(entry);
      if (obstacle) warn(`Left out: ${obstacle.message}`);
      else write(`---\n${await toYaml(await manifestOf(entry))}`);
    },
  };
}

/** Entries come in path order, so a new table begins whenever a collection has other columns than the one before. */
function tablePrinter({ now, healthAt, printerAt }: PrintContext): ItemPrinter<Entry> {
  let current: { headings: string; table: TextTable } | undefined;
  return {
    async add(entry) {
      const other = companionOf(entry.key);
      const companion = other === undefined ? undefined : await healthAt(other);
      const row = rowOf(entry, { now, companion, printer: await printerAt(entry.key) });
      const headings = Object.keys(row);
      if (current?.headings !== headings.join()) {
        current?.table.flush();
        if (current) print();
        current = { headings: headings.join(), table: new TextTable(headings) };
      }
      current.table.add(Object.values(row));
      if (current.table.pending >= TABLE_BATCH) current.table.flush();
    },
    end: () => current?.table.flush(),
  };
}

function rowOf(entry: Entry, context: CellContext): Record<string, Cell> {
  const { key, value: whole, rev, time, encrypted } = entry;
  const { now } = context;
  const value = withoutCredentials(key, whole);
  const columns = cellsOf(key, value, context);
  if (!columns) {
    return {
      KEY: key,
      REV: rev,
      CHANGED: formatAge(time, now),
      BY: authorOf(entry),
      VALUE: preview(value, encrypted, CELL_LENGTH),
    };
  }
  const cells = Object.entries(columns).map(([heading, cell]) => [heading, clip(cell || '-', CELL_LENGTH)]);
  const created = (isKubeObject(value) && value.metadata.creationTimestamp) || time;
  // A custom kind may have a column of its own that is named KEY.
  const named = cells.map(([heading, cell]) => [heading === 'KEY' ? 'ITS KEY' : heading, cell]);
  return { KEY: key, ...(Object.fromEntries(named) as Record<string, Cell>), AGE: formatAge(created, now) };
}
