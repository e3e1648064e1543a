import { AnnalsError } from '../../errors/index.ts';
import type { Entry, Event, InvalidRecord } from '../../events/index.ts';
import { builtInDefinitions } from '../../keys/built-in.ts';
import { joinMoves, labelsOfChange, recordIdOf, SQL_TABLES } from '../../kinds/index.ts';
import { labelsOfRecord, type Position, type RevisionRange, type TableEvent } from '../../store/internal.ts';
import { isSameJson, printJson } from '../../text/index.ts';
import type { PartList, RecordTable, TableNeeds } from '../protocol.ts';
import { type Scope, selectionOf } from './scope.ts';
import type { Place, Reading, Viewer } from './source.ts';

// For a caller who may see only some records, a table holds just those, in memory. Each passes through the same viewer
// that decides what the caller sees anywhere else.

/** The most records and changes that one query loads in this way. */
const MOST_LOADED = 500_000;
const [BATCH_ROWS, BATCH_BYTES] = [4096, 8 * 2 ** 20];

type Row = Partial<Record<(typeof SQL_TABLES.changes.columns)[number][0], unknown>>;
type Shown = Pick<InvalidRecord, 'key' | 'rev'> &
  Partial<Omit<Entry, 'value'> & Omit<Event, 'type'>> & {
    type?: string;
    withheld?: true;
  };

/** Reads one table of one cluster through a viewer. */
export class ViewerReader {
  /** Set if a value that the caller may see could not be read. */
  metUnreadable = false;
  /** The caller may see nothing of what the query asks of this table. */
  readonly isForbidden: boolean;
  readonly #reading: Reading;
  readonly #viewer: Viewer;
  readonly #table: RecordTable;
  readonly #needs: TableNeeds;
  readonly #places: Place[];
  #batch: unknown[][] = [];
  #bytes = 0;

  constructor(reading: Reading, table: RecordTable, needs: TableNeeds, { places }: Scope) {
    this.#reading = reading;
    this.#viewer = reading.viewer!;
    this.#table = table;
    this.#needs = table === 'containers' || table === 'events' ? { value: true, previous: false, users: false } : needs;
    this.#places = places.flatMap((place) => this.#viewer.narrow(place));
    this.isForbidden = this.#places.length === 0;
  }

  async state({ rev }: Position): Promise<PartList[]> {
    if (this.#places.length === 0) return [];
    const { registry, signal } = this.#reading;
    const scan = registry.scan(selectionOf(this.#places), { rev, signal });
    const isNew = firstSightings();
    for await (const entry of scan) {
      const shown = this.#viewer.record(entry);
      if (shown && isNew(shown, entry.aliasOf)) await this.#add(shown);
    }
    for (const { key, rev, code } of this.#viewer.invalid(scan.summary!.invalid)) {
      this.#noteUnreadable(code);
      await this.#add({ key, rev });
    }
    return this.#finish();
  }

  async changes(range: RevisionRange): Promise<PartList[]> {
    if (this.#places.length === 0) return [];
    for await (const events of this.#reading.tables.events(selectionOf(this.#places), range, this.#needs.users)) {
      await this.#addRevision(events);
    }
    return this.#finish();
  }

  async #addRevision(events: readonly TableEvent[]): Promise<void> {
    const isNew = firstSightings();
    const visible = events.flatMap((event) => {
      const shown = this.#viewer.event(event) as TableEvent | undefined;
      return shown && (event.cause === 'move' || isNew(shown, event.aliasOf)) ? shown : [];
    });
    const { from = -Infinity, to = Infinity } = this.#needs;
    for (const event of joinMoves(visible)) {
      const isMove = event.cause === 'move';
      const time = Date.parse(event.time);
      if ((isMove && !isChangedByMove(event)) || time < from || time > to) continue;
      if (event.unreadable) this.#noteUnreadable(event.unreadable);
      await this.#add(isMove ? { ...event, cause: 'mirror' } : event);
    }
  }

  #noteUnreadable(code: InvalidRecord['code']): void {
    const isExpected = code === 'NO_KEY' && !this.#reading.secrets;
    this.metUnreadable ||= !isExpected && (this.#needs.value || this.#needs.previous);
  }

  async #add(shown: Shown): Promise<void> {
    const { name: cluster, registry, counts } = this.#reading;
    if (++counts.rows > MOST_LOADED) {
      const problem = `The query reads more than ${MOST_LOADED} records and changes, which is the limit for a caller who may not see them all.`;
      throw new AnnalsError('TOO_LARGE', `${problem} Narrow it by kind, namespace or time.`);
    }
    const { key, value, previous, user } = shown;
    const definition = registry.internals.definitions().find(({ root }) => key.startsWith(`${root}/`));
    const collection = definition && { ...definition, isBuiltIn: builtInDefinitions.includes(definition) };
    const { statusOnly, ...labels } = labelsOfRecord(key, collection, () =>
      labelsOfChange(key, value ?? undefined, previous ?? undefined),
    );
    const json = (name: 'value' | 'previous'): string | undefined =>
      this.#needs[name] && !shown.withheld ? printJson(shown[name]) : undefined;
    const texts = { value: json('value'), previous: json('previous') };
    const row: Row = {
      ...shown,
      ...labels,
      ...texts,
      cluster,
      username: user?.name,
      user_match: user?.match,
      impersonated_by: user?.impersonatedBy,
      // What is shown of a secret value does not tell what has changed in it.
      status_only: statusOnly === true && !shown.withheld,
      inferred: shown.inferred === true,
      first_seen: shown.firstSeen === true,
    };
    this.#batch.push(SQL_TABLES.changes.columns.map(([name]) => row[name]));
    this.#bytes += (texts.value?.length ?? 0) + (texts.previous?.length ?? 0);
    if (this.#batch.length >= BATCH_ROWS || this.#bytes >= BATCH_BYTES) await this.#finish();
  }

  /** Sends the rows that wait. They are in no part. */
  async #finish(): Promise<PartList[]> {
    const rows = this.#batch;
    [this.#batch, this.#bytes] = [[], 0];
    if (rows.length > 0) await this.#reading.engine.call('addRows', { table: this.#table, rows });
    return [];
  }
}

/** A change of an object's labels can move it. The mirror of release 0.1.0 did not mark that, so only the values tell. */
function isChangedByMove({ type, movedFrom, alsoChanged, value, previous }: TableEvent): boolean {
  if (type !== 'update' || !movedFrom) return false;
  return alsoChanged ?? (value !== undefined && previous !== undefined && !isSameJson(previous, value));
}

/**
 * Makes a test that passes each object once. An alias stands for its object only if the caller may not see the home,
 * in which case the viewer has taken `aliasOf` off it.
 */
function firstSightings(): (shown: Pick<Entry, 'key' | 'aliasOf'>, home: string | undefined) => boolean {
  const seen = new Set<string>();
  return ({ key, aliasOf }, home) => {
    if (home === undefined) return true;
    return aliasOf === undefined && seen.size < seen.add(recordIdOf(key)).size;
  };
}
