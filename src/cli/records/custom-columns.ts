import type { Entry } from '../../client/types.ts';
import { AnnalsError } from '../../errors/index.ts';
import { authorOf, isJsonPath, LONGEST_JSON_PATH, valuesAt } from '../../kinds/index.ts';
import { isFields, printJson } from '../../text/index.ts';
import { usageError } from '../exit.ts';
import { secrecyOf, withoutSecretValues } from './fields.ts';

const EXAMPLE = "as in -o 'custom-columns=NAME:.metadata.name,IMAGES:.spec.containers[*].image'";
/** A comma between two columns. One inside a filter's brackets is no such comma. */
const SEPARATOR = /,(?![^[]*\])/;

/** What a column may show of the record itself, since a user's own value need not hold its name. */
const OF_RECORD: Readonly<Record<string, (entry: Entry) => unknown>> = {
  '@key': ({ key }) => key,
  '@rev': ({ rev }) => rev,
  '@time': ({ time }) => time,
  '@by': authorOf,
};

/** One column of `-o custom-columns`. */
export interface CustomColumn {
  heading: string;
  /** A JSONPath, or a name in {@link OF_RECORD}. */
  path: string;
}

/** Parses `HEADING:PATH,…`. As in kubectl, a path may have braces around it, and may lack its first dot. */
export function parseCustomColumns(spec: string): CustomColumn[] {
  if (spec === '') throw usageError(`Name the columns, ${EXAMPLE}.`);
  if (spec.length > LONGEST_JSON_PATH) {
    throw new AnnalsError('TOO_LARGE', `Custom columns may have ${LONGEST_JSON_PATH} characters in all.`);
  }
  return spec.split(SEPARATOR).map((part) => {
    const [, heading, typed] = /^([^:]*):(.+)$/s.exec(part) ?? [];
    if (heading === undefined) throw usageError(`${JSON.stringify(part)} is not HEADING:PATH. Write it ${EXAMPLE}.`);
    const bare = typed!.trim().replace(/^\{(.*)\}$/s, '$1');
    if (Object.hasOwn(OF_RECORD, bare)) return { heading, path: bare };
    const path = bare.replace(/^\$?\.?/, '.');
    if (isJsonPath(path) && !bare.startsWith('@')) return { heading, path };
    const known = Object.keys(OF_RECORD).join(', ');
    throw usageError(`${JSON.stringify(typed)} is neither a JSONPath, ${EXAMPLE}, nor one of ${known}.`);
  });
}

/** A value as kubectl prints it in a column, which is as Go does. */
function goText(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(goText).join(' ')}]`;
  if (value === null) return '<nil>';
  if (!isFields(value)) return typeof value === 'string' ? value : printJson(value);
  const fields = Object.keys(value).sort();
  return `map[${fields.map((name) => `${name}:${goText(value[name])}`).join(' ')}]`;
}

/** A record's cells. `value` is its value without credentials. As in every table, secret values are hidden. */
export function customCells(columns: readonly CustomColumn[], entry: Entry, value: unknown): string[] {
  const secrecy = secrecyOf(entry);
  const shown = secrecy ? withoutSecretValues(entry.key, value, secrecy) : value;
  return columns.map(({ path }) => {
    const ofRecord = OF_RECORD[path];
    const found = ofRecord ? [ofRecord(entry)].filter((fact) => fact !== undefined) : valuesAt(shown, path);
    if (found.length > 0) return found.map(goText).join();
    // A field that is not found may be among those that are hidden.
    return !ofRecord && (entry.withheld || typeof shown === 'string') ? (secrecy ?? '<none>') : '<none>';
  });
}
