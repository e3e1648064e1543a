import { BLOB, type DuckDBBlobValue, VARCHAR } from '@duckdb/node-api';
import { mayHoldCredentials, withoutCredentials } from '../../insight/credentials.ts';
import { factsInCell } from '../../store/internal.ts';
import { parseJson, printJson } from '../../text/index.ts';
import type { EngineCalls, Recipe } from '../protocol.ts';
import { among, Database, listOf, literal } from './database.ts';
import { columnsOf, rowsFrom } from './shapes.ts';

type Job = Parameters<EngineCalls['makePart']>[0];

/** The mirror and apply hide credentials before they store an object. */
const HIDES_CREDENTIALS = '"owner":"mirror"|"cause":"apply"';
const WITHOUT_STATUS = `'{"status": null, "metadata": {"resourceVersion": null}}'`;

/**
 * Makes parts from files with the archive's columns. A part is a Parquet file with one table's rows, and only what the
 * caller may see of them. An encrypted value stays encrypted in it, in the column `locked`. No user's query runs here.
 */
export class PartMaker {
  readonly #database: Database;

  static async open(memoryBytes: number): Promise<PartMaker> {
    // One thread keeps a file's rows in order, on which a row's previous value depends.
    const database = await Database.open(memoryBytes, { threads: '1', preserve_insertion_order: 'false' });
    database.define('annals_facts', [BLOB], ({ bytes }: DuckDBBlobValue) => factsInCell(bytes));
    database.define('annals_masked', [VARCHAR, VARCHAR], (key: string, json: string) =>
      mayHoldCredentials(key) ? printJson(withoutCredentials(key, parseJson(json))) : json,
    );
    return new PartMaker(database);
  }

  private constructor(database: Database) {
    this.#database = database;
  }

  async make(job: Job): Promise<void> {
    const { recipe, files, range, named = [], target } = job;
    const database = this.#database;
    await database.run(`CREATE OR REPLACE VIEW versions AS ${versionsIn(files, recipe)};
      CREATE OR REPLACE TABLE named (key VARCHAR, rev BIGINT, username VARCHAR, user_match VARCHAR, impersonated_by VARCHAR, given_reason VARCHAR)`);
    await database.append('named', named);
    // A move is no change, but an object that has moved is still a record.
    const rows = [`FROM versions WHERE alias_of IS NULL ${range ? `AND cause IS DISTINCT FROM 'move'` : ''}`];
    if (range && (await database.cell(`SELECT count(moved_from) > 0 FROM read_parquet(${listOf(files)})`))) {
      await database.run(
        `CREATE OR REPLACE TABLE moves AS FROM versions WHERE coalesce(moved_from, moved_to) IS NOT NULL`,
      );
      rows.push(CHANGES_THAT_MOVED);
    }
    const within = range ? `WHERE rev > ${range.after} AND rev <= ${range.through}` : '';
    const source = `(SELECT * REPLACE (coalesce(given_reason, reason) AS reason)
      FROM (${rows.join(' UNION ALL ')}) LEFT JOIN named USING (key, rev) ${within})`;
    const locked = (['value', 'previous'] as const).filter((name) => recipe[name] && !recipe.hiddenRoots);
    const columns = [
      ...columnsOf(recipe.table, recipe),
      ...locked.map((name) => `locked_${name}`),
      ...(recipe.value ? ['unreadable'] : []),
    ];
    // A query's threads each hold a whole row group, and parsing its JSON takes several times its size.
    const groupSize = recipe.value || recipe.previous ? '2MB' : '32MB';
    await database.run(`COPY (${rowsFrom(source, recipe.table, columns)}) TO ${literal(target)}
      (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, ROW_GROUP_SIZE_BYTES '${groupSize}')`);
  }

  close(): void {
    this.#database.close();
  }
}

/**
 * A change of an object's labels can move it. The two halves of that move are then one update. The mirror of release
 * 0.1.0 did not mark such a move, so only its values tell.
 */
const CHANGES_THAT_MOVED = `SELECT arrival.* REPLACE (
    'update' AS type, 'mirror' AS cause, departure.previous AS previous, departure.locked_previous AS locked_previous,
    coalesce(arrival.value IS NOT NULL AND departure.previous IS NOT NULL AND
      json_merge_patch(arrival.value, ${WITHOUT_STATUS}) = json_merge_patch(departure.previous, ${WITHOUT_STATUS}), false) AS status_only)
  FROM moves AS arrival JOIN moves AS departure ON departure.rev = arrival.rev AND departure.key = arrival.moved_from
  WHERE arrival.alias_of IS NULL AND (arrival.also_changed OR arrival.value::VARCHAR <> departure.previous::VARCHAR)`;

/** The chosen rows of some files, each with its two values. DuckDB works out only the columns that are used. */
function versionsIn(files: readonly string[], { kinds, namespaces, hiddenRoots }: Recipe): string {
  const factsOf = (meta: string, stored: string): string => `coalesce(${meta}, annals_facts(${stored}), '')`;
  const shown = (value: string, facts: string): string =>
    hiddenRoots
      ? `CASE WHEN ${['false', ...hiddenRoots.map((root) => `prefix(key, ${literal(`${root}/`)})`)].join(' OR ')} THEN NULL
              WHEN regexp_matches(${facts}, '${HIDES_CREDENTIALS}') OR NOT contains(${value}, '"metadata"') THEN ${value}
              ELSE annals_masked(key, ${value}) END`
      : value;
  const locked = (stored: string, facts: string): string =>
    `CASE WHEN ${stored} IS NOT NULL AND contains(${facts}, '"locked":true') THEN ${stored} END`;
  const previousFacts = factsOf('previous_meta', 'previous_stored');
  return `SELECT key, kind, namespace, name, uid, rev, time::TIMESTAMPTZ AS time, type, actor, manager, release, reason, cause,
      status_only, alias_of, moved_from, moved_to, contains(facts, '"alsoChanged":true') AS also_changed,
      contains(facts, '"inferred":{') OR contains(coalesce(extra, ''), '"inferred":{') AS inferred,
      type = 'create' AND contains(facts, '"firstSeen":true') AS first_seen,
      absent AND locked_value IS NULL AND type IS DISTINCT FROM 'delete' AS unreadable,
      TRY_CAST(shown AS JSON) AS value, locked_value,
      TRY_CAST(CASE WHEN follows THEN lag(shown) OVER () ELSE ${shown('previous', previousFacts)} END AS JSON) AS previous,
      CASE WHEN follows THEN lag(locked_value) OVER () ELSE ${locked('previous_stored', previousFacts)} END AS locked_previous
    FROM (SELECT *, value IS NULL AS absent, ${shown('value', 'facts')} AS shown, ${locked('stored', 'facts')} AS locked_value
          FROM (SELECT *, ${factsOf('meta', 'stored')} AS facts FROM read_parquet(${listOf(files)})
                WHERE ${among('kind', kinds)} AND ${among('namespace', namespaces)}))`;
}
