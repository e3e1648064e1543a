import type { Entry, Gap, InvalidRecord, Staleness, StreamEvent, Unrecorded } from '../../events/index.ts';
import type { Registry } from '../../store/index.ts';
import type { TableReader } from '../../store/internal.ts';
import type { Cache } from '../cache.ts';
import type { EngineProcess } from '../engine-process.ts';
import type { SqlOptions } from '../options.ts';

/** A path, with or without a namespace that narrows it. */
export interface Place {
  path: string;
  namespace?: string | undefined;
}

/** Decides what a caller sees who may not see everything. Each function gives nothing for what is hidden. */
export interface Viewer {
  /** The parts of a place that may hold something visible. This only spares work. */
  narrow(place: Place): Place[];
  record(entry: Entry): (Entry & { withheld?: true }) | undefined;
  event(event: StreamEvent): (StreamEvent & { withheld?: true }) | undefined;
  invalid(records: readonly InvalidRecord[]): InvalidRecord[];
  gap(gap: Gap): Gap | undefined;
  stale(stale: readonly Staleness[]): Staleness[];
  unrecorded(parts: readonly Unrecorded[]): Unrecorded[];
  error(error: unknown): unknown;
}

/** One cluster that a query may read, and what its caller may see there. */
export interface Source {
  name: string;
  registry: Registry;
  /** The caller may see secret values. */
  secrets: boolean;
  /** Undefined if the caller may see every record. */
  viewer?: Viewer | undefined;
}

/** What the reading of one cluster has to work with. */
export interface Reading extends Source {
  tables: TableReader;
  engine: EngineProcess;
  cache: Cache;
  /** The registry's folder in the cache. */
  folder: string;
  options: SqlOptions;
  signal: AbortSignal;
  /** Counts over all clusters: the pieces of history that are needed and ready, and the rows passed one by one. */
  counts: { total: number; done: number; rows: number };
}
