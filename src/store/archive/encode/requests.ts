import type { WriteRequest } from '../../../events/index.ts';
import { byPeriod, withoutCopies } from '../../requests/packs.ts';
import { Contents } from '../files/contents.ts';
import { REQUEST_COLUMNS, type RequestFacts, type RequestFile, requestsOf } from '../files/requests.ts';
import { TableWriter } from '../files/table-writer.ts';
import { newFileName, type Timeline } from '../files/timeline.ts';

const DAY_MS = 86_400_000;
/** A reader of all changes holds one table's requests in memory, and a reader of one object's decodes one group. */
const [MOST_IN_A_TABLE, MOST_IN_A_GROUP] = [65_536, 1024];
/** A table of up to this many rows is written anew with each shipment, so that a quiet day has only one. */
const SMALL_TABLE = 8192;

/** Requests to be added to the archive. */
export interface RequestShipment {
  requests: WriteRequest[];
  /** The revision at which the newest of them was stored in etcd. */
  stored: number;
  /** The tables that the archive has. */
  files: readonly RequestFile[];
}

/** Writes requests as tables, together with the small tables of the same days. It returns the new list of tables. */
export async function addRequests(
  timeline: Timeline,
  { requests, stored, files }: RequestShipment,
): Promise<RequestFile[]> {
  const contents = new Contents(timeline);
  const result = new Set(files);
  for (const [day, all] of byPeriod(requests, DAY_MS)) {
    const sameDay = files.filter(({ from }) => Math.floor(from / DAY_MS) === day);
    for (const file of sameDay.sort((a, b) => a.rows - b.rows)) {
      if (file.rows > Math.max(SMALL_TABLE, 2 * all.length) || file.rows + all.length > MOST_IN_A_TABLE) break;
      const table = await contents.requests(file);
      for (const group of table.groups) all.push(...(await requestsOf(await table.fetch(group))));
      result.delete(file);
    }
    const inTime = withoutCopies(all).sort((a, b) => a.ended - b.ended);
    while (inTime.length > 0) result.add(await writeTable(timeline, inTime.splice(0, MOST_IN_A_TABLE), stored));
  }
  return [...result].sort((a, b) => a.from - b.from);
}

async function writeTable(timeline: Timeline, inTime: readonly WriteRequest[], stored: number): Promise<RequestFile> {
  const table = await TableWriter.create<WriteRequest, RequestFacts>(REQUEST_COLUMNS);
  const sorted = inTime.toSorted((a, b) => (a.subject < b.subject ? -1 : a.subject > b.subject ? 1 : 0));
  for (let start = 0; start < sorted.length; start += MOST_IN_A_GROUP) {
    const group = sorted.slice(start, start + MOST_IN_A_GROUP);
    table.addGroup(group, { firstSubject: group[0]!.subject, lastSubject: group.at(-1)!.subject });
  }
  const ref = await table.upload(timeline, newFileName('requests', stored, 'parquet'));
  return { ...ref, rows: sorted.length, from: inTime[0]!.ended, to: inTime.at(-1)!.ended, stored };
}
