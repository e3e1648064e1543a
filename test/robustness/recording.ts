import { existsSync, openSync, readFileSync, writeSync } from 'node:fs';

/** A record's revision and the id of the operation that wrote it. Revision 0 is absent. */
export interface Version {
  rev: number;
  id?: string;
}

/** What a client asked for. A write stores `id` as its value and its reason. */
export interface Request {
  id: string;
  kind: 'put' | 'create' | 'swap' | 'delete' | 'transaction' | 'get' | 'list' | 'getAsOf';
  keys: string[];
  /** The revision that a swap expects, or that is read. */
  at?: number;
  /** Microseconds on the machine's monotonic clock, which all processes share. */
  start: number;
}

/** What it was told. */
export interface Answer {
  id: string;
  end: number;
  /** Where a write landed, or what a list read. */
  rev?: number;
  /** For each key: what was read, or what a refused swap found. */
  seen?: Version[];
  code?: string;
  message?: string;
}

/** With no `end`, its process was killed first. */
export type Operation = Request & Partial<Answer>;

/** An event, cut down to what is checked. */
export interface Seen {
  type: string;
  key: string;
  rev: number;
  cursor: string;
  value?: string;
  previous?: string;
  reason?: string;
  cause: string;
  inferred?: true;
  /** The process that saw it. */
  by?: string;
}

/** One call of the controller. Revision 0 means that the record was gone. */
export interface Call {
  key: string;
  rev: number;
  by: string;
  /** Its leadership's fencing token. */
  token: number;
  start: number;
  end: number;
}

/** What any call may fail with while a fault lasts. A write that fails so has not landed. */
export const OUTAGES = ['UNAVAILABLE', 'NO_SPACE', 'ARCHIVE_UNAVAILABLE'];

/** Everything that a run leaves to be checked. */
export interface Recording {
  operations: Operation[];
  journal: Seen[];
  /** Each one was resumed from its last cursor when its process was killed. */
  watchers: { selection: string[]; events: Seen[] }[];
  /** The records at the end. */
  state: Record<string, Version>;
  /** What the projection counted, by {@link tallyOf}. */
  tallies: Record<string, number>;
  /** Times, as an operation's `start` is given, and the revision that a read as of each one gets. */
  moments: { at: number; rev: number }[];
  calls: Call[];
  /** These are read once all history has left etcd: the journal again, and the records as of some revisions. */
  archived: Seen[];
  pasts: { rev: number; state: Record<string, Version> }[];
  /** What SQL counts: the changes by collection and type, and the records. */
  counts: Record<string, number>;
  /** The records whose purge was acknowledged, and those whose leaked value the archive's files still hold. */
  purged: string[];
  leaked: string[];
}

/** Records share ten tallies, so that the projection reads little and can keep up. */
export const tallyOf = (key: string) => `tally/${key.at(-1)}`;

export const now = () => Number(process.hrtime.bigint() / 1000n);

export function seenOf({ type, key, rev, cursor, value, previous, reason, cause, inferred }: any): Seen {
  return { type, key, rev, cursor, value: value?.id, previous: previous?.id, reason, cause, inferred };
}

/** Appends JSON lines unbuffered, so that a kill loses none. */
export function lineWriter(path: string) {
  const file = openSync(path, 'a');
  writeSync(file, '\n');
  return (line: object) => void writeSync(file, `${JSON.stringify(line)}\n`);
}

/** Leaves out a line that a kill cut short, or that is still being written. */
export function readLines(path: string): any[] {
  const lines = existsSync(path) ? readFileSync(path, 'utf8').split('\n') : [];
  return lines.flatMap((line) => {
    try {
      return JSON.parse(line);
    } catch {
      return [];
    }
  });
}

/** Joins each request with its answer. */
export function operationsOf(lines: (Request | Answer)[]): Operation[] {
  const operations = new Map<string, Operation>();
  for (const line of lines) operations.set(line.id, { ...operations.get(line.id)!, ...line });
  return [...operations.values()];
}
