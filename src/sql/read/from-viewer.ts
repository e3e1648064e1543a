import { AnnalsError } from '../../errors/index.ts';
import { type Entry, type Event, type InvalidRecord, isChange, type StreamEvent } from '../../events/index.ts';
import { builtInDefinitions } from '../../keys/built-in.ts';
import { joinMoves, labelsOfChange, recordIdOf, SQL_TABLES } from '../../kinds/index.ts';
import { labelsOfRecord, type Position, type RevisionRange } from '../../store/internal.ts';
import { isSameJson, printJson } from '../../text/index.ts';
import type { CostlyColumns, PartList, RecordTable } from '../protocol.ts';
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
  readonly #needs: Omit<CostlyColumns, 'users'>;
  readonly #places: Place[];
  #batch: unknown[][] = [];
  #bytes = 0;

  constructor(reading: Reading, table: RecordTable, needs: CostlyColumns, { places }: Scope) {
    this.#reading = reading;
    this.#viewer = reading.viewer!;
    this.#table = table;
    this.#needs = table === 'containers' || table === 'events' ? { value: true, previous: false } : needs;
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
    for (const record of this.#viewer.invalid(scan.summary!.invalid)) await this.#addUnreadable(record);
    return this.#finish();
  }

  async changes({ after, through }: RevisionRange): Promise<PartList[]> {
    if (this.#places.length === 0) return [];
    const { registry, signal } = this.#reading;
    const revision: StreamEvent[] = [];
    const options = { since: after, until: through, follow: false, signal };
    for await (const event of registry.history(selectionOf(this.#places), options)) {
      if (event.rev !== revision[0]?.rev) await this.#addRevision(revision.splice(0));
      revision.push(event);
    }
    await this.#addRevision(revision);
    return this.#finish();
  }

  async #addRevision(events: readonly StreamEvent[]): Promise<void> {
    const isNew = firstSightings();
    const visible = events.flatMap((event) => {
      const shown = event.type === 'gap' ? undefined : this.#viewer.event(event);
      if (!shown) return [];
      return !isChange(event) || event.cause === 'move' || isNew(shown as Event, event.aliasOf) ? shown : [];
    });
    // A purged write says nothing of itself, but the other half of its move does.
    const arrivals = new Set(events.filter(isChange).map(({ movedTo }) => movedTo));
    for (const event of joinMoves(visible)) {
      if (event.type === 'invalid' && !arrivals.has(event.key)) await this.#addUnreadable(event);
      else if (!isChange(event)) continue;
      else if (event.cause !== 'move') await this.#add(event);
      // A change of an object's labels can move it.
      else if (event.type === 'update' && event.movedFrom && !isSameJson(event.previous ?? event.value, event.value)) {
        await this.#add({ ...event, cause: 'mirror' });
      }
    }
  }

  #addUnreadable({ key, rev, code, ...rest }: InvalidRecord & Pick<Shown, 'time' | 'actor'>): Promise<void> {
    const isExpected = code === 'NO_KEY' && !this.#reading.secrets;
    this.metUnreadable ||= !isExpected && (this.#needs.value || this.#needs.previous);
    return this.#add({ key, rev, time: rest.time, actor: rest.actor });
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
