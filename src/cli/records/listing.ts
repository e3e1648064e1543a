import { once } from '../../async/index.ts';
import type { Entry } from '../../client/types.ts';
import { unlessForbidden } from '../../errors/index.ts';
import type { Selection } from '../../keys/index.ts';
import { companionOf, rootOf, tableOf } from '../../kinds/index.ts';
import type { Point, PrinterColumn } from '../../store/index.ts';
import type { Invocation } from '../invocation.ts';
import { CsvTable } from '../terminal/csv.ts';
import type { ItemPrinter } from '../terminal/items.ts';
import { print } from '../terminal/output.ts';
import { type Cell, TABLE_BATCH, TextTable } from '../terminal/table.ts';
import { currentTime } from '../terminal/time.ts';
import { customCells, parseCustomColumns } from './custom-columns.ts';
import type { Reader } from './reader.ts';
import { csvLayoutOf, onlyTableOf, type RowContext, rowOf, wholeValueOf } from './rows.ts';

/** The formats that give a row for each record. */
const ROW_FORMATS = ['table', 'wide', 'custom-columns', 'csv'] as const;

type RowFormat = (typeof ROW_FORMATS)[number];

export function isRowFormat(format: string): format is RowFormat {
  return ROW_FORMATS.some((each) => each === format);
}

/** The records that are to be printed as rows. */
interface Listed {
  selection: Selection;
  /** The revision that they are read at. It is asked for once the first has come. */
  rev: () => number | undefined;
  /** If this is a time, ages count up to it. */
  at: Point | undefined;
  /** With false, no headings are printed. */
  headers?: boolean | undefined;
}

/** Looks up a node's other record. It reads that collection once, at the first request. */
function companionReader({ signal }: Invocation, reader: Reader, { rev }: Listed): (key: string) => Promise<unknown> {
  const known = new Map<string, Promise<Map<string, unknown> | undefined>>();
  async function read(root: string): Promise<Map<string, unknown>> {
    const values = new Map<string, unknown>();
    for await (const { key, value } of reader.scan(root, { rev: rev(), signal })) values.set(key, value);
    return values;
  }
  return async (key) => {
    const path = companionOf(key);
    if (path === undefined) return undefined;
    const root = rootOf(path);
    if (!known.has(root)) known.set(root, read(root).catch(unlessForbidden));
    return (await known.get(root))?.get(path);
  };
}

/** Entries come in path order, so a new table begins whenever a row has other columns than the one before. */
function textTables(
  rowFor: (entry: Entry) => Promise<[headings: string[], cells: Cell[]]>,
  hasHeadings: boolean,
): ItemPrinter<Entry> {
  let current: { headings: string; table: TextTable } | undefined;
  return {
    async add(entry) {
      const [headings, cells] = await rowFor(entry);
      if (current?.headings !== headings.join()) {
        current?.table.flush();
        if (current && hasHeadings) print();
        current = { headings: headings.join(), table: new TextTable(hasHeadings ? headings : undefined) };
      }
      current.table.add(cells);
      if (current.table.pending >= TABLE_BATCH) current.table.flush();
    },
    end: () => current?.table.flush(),
  };
}

/** Prints records as rows, in bounded memory. */
export async function rowPrinter(
  cli: Invocation,
  reader: Reader,
  format: RowFormat,
  listed: Listed,
): Promise<ItemPrinter<Entry>> {
  const { selection, at, headers = true } = listed;
  const now = Math.min(at instanceof Date ? at.getTime() : Infinity, currentTime());
  const companionAt = companionReader(cli, reader, listed);
  const kinds = once(async () => new Map((await reader.kinds()).map((kind) => [kind.path, kind])));
  const printerAt = async (path: string): Promise<PrinterColumn[] | undefined> =>
    rootOf(path) === 'resource' ? (await kinds()).get(tableOf(path))?.columns : undefined;
  const contextOf = async ({ key }: Entry): Promise<RowContext> => ({
    now,
    companion: await companionAt(key),
    printer: await printerAt(key),
  });

  if (format === 'csv') {
    const only = onlyTableOf(selection);
    const layout = csvLayoutOf(only, await printerAt(only ?? ''), await reader.collections());
    const table = new CsvTable(headers ? layout.headings : undefined);
    return { add: async (entry) => table.add(layout.cellsOf(entry, await contextOf(entry))), end: () => table.end() };
  }
  if (format === 'custom-columns') {
    const columns = parseCustomColumns(cli.formatArgument);
    const headings = columns.map(({ heading }) => heading);
    return textTables(async (entry) => {
      return [headings, customCells(columns, entry, wholeValueOf(entry, await companionAt(entry.key)))];
    }, headers);
  }
  return textTables(async (entry) => {
    const row = rowOf(entry, await contextOf(entry), format === 'wide');
    return [Object.keys(row), Object.values(row)];
  }, headers);
}
