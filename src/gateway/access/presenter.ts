import { mayHoldCredentials, pairWithoutCredentials } from '../../insight/credentials.ts';
import type { Definition } from '../../keys/index.ts';
import { matchesPattern, parsePath } from '../../keys/path.ts';
import { compileQuery, type Predicate } from '../../query/index.ts';
import type { Entry, InvalidRecord, StateEvent } from '../../store/index.ts';
import { patchBetween } from '../../text/index.ts';
import { underConditions } from './conditions.ts';
import { fieldPicker } from './fields.ts';
import { gapFor } from './freshness.ts';
import type { Grant } from './grant.ts';

const VALUES = ['value', 'previous', 'before', 'after'] as const;
const LINKS = ['aliasOf', 'movedFrom', 'movedTo'] as const;

type Shown = { key: string; encrypted?: true; withheld?: true; patch?: unknown[]; causedBy?: { key: string } } & {
  [Name in (typeof VALUES)[number]]?: unknown;
} & { [Name in (typeof LINKS)[number]]?: string };

/** The fields of a withheld Secret that are shown. Annotations are not, since kubectl copies the values into one. */
const outlineOfSecret = fieldPicker([
  'apiVersion',
  'kind',
  'type',
  ...['name', 'namespace', 'uid', 'labels', 'creationTimestamp'].map((name) => `metadata.${name}`),
]);

/** The record with placeholders for its credentials. A record without credentials is returned as it is. */
function masked<T extends Pick<Entry, 'key'>>(record: T): T {
  if (!mayHoldCredentials(record.key)) return record;
  const fields: Shown = record;
  const [older, newer] = fields.patch ? (['before', 'after'] as const) : (['previous', 'value'] as const);
  const [before, after] = pairWithoutCredentials(record.key, fields[older], fields[newer]);
  if (before === fields[older] && after === fields[newer]) return record;
  return { ...record, [older]: before, [newer]: after, ...(fields.patch && { patch: patchBetween(before, after) }) };
}

/** The record, with the masked forms of its values beside them if they have credentials. */
function withMasked<T extends Pick<Entry, 'key'>>(record: T): T {
  const hidden: Shown = masked(record);
  if (hidden === record) return record;
  return { ...record, masked: Object.fromEntries(VALUES.map((name) => [name, hidden[name]])) };
}

/** What a request asks of values. */
export interface ValueQuery {
  fields?: readonly string[];
  labels?: string;
  where?: readonly string[];
  /** Paths whose records are left out. */
  except?: readonly string[];
  /** A caller who is shown credentials also gets the values without them. */
  masked?: boolean;
}

/**
 * Decides what a caller sees. Everything that is read from a registry passes through a presenter on its way out.
 *
 * The presenter also applies `labels` and `where`. The store would test them on secret values, and its cursors and
 * counts would then reveal which values matched.
 */
export class Presenter {
  /** Equal for presenters that show everything alike. */
  readonly identity: string;
  readonly #grant: Grant;
  readonly #pick: ((value: unknown) => unknown) | undefined;
  readonly #conditions: Predicate | undefined;
  readonly #withMasked: boolean;
  readonly #byValue: boolean;
  readonly #except: string[][];
  readonly #secretRoots: string[];

  /** Every record of an encrypted collection counts as secret, even one that was written to etcd unencrypted. */
  constructor(grant: Grant, collections: readonly Pick<Definition, 'root' | 'encrypted'>[], query: ValueQuery = {}) {
    const { fields, labels, where, except = [] } = query;
    this.#grant = grant;
    this.#pick = fields && fieldPicker(fields);
    this.#conditions = compileQuery({ labels, where });
    this.#withMasked = query.masked === true;
    this.#byValue = where !== undefined;
    this.#except = except.map(parsePath);
    this.#secretRoots = collections.filter(({ encrypted }) => encrypted).map(({ root }) => `${root}/`);
    this.identity = JSON.stringify([
      grant.visibility,
      fields,
      labels,
      where,
      except,
      this.#withMasked,
      this.#secretRoots,
    ]);
  }

  /**
   * An entry, a change or a difference as the caller may see it. Undefined if it is hidden. For a difference, `from` is
   * the revision of its older side.
   */
  record<T extends Pick<Entry, 'key' | 'encrypted'>>(whole: T, from?: number): T | undefined {
    const { key, encrypted } = whole;
    const stored = this.#grant.readablePart(whole, from);
    if (!stored || this.#except.some((pattern) => matchesPattern(pattern, key))) return undefined;
    const secrets = this.#grant.seesSecretsOf(stored, from);
    const withheld = !secrets && (encrypted || this.#secretRoots.some((root) => key.startsWith(root)));
    const outlined = key.startsWith('secret/');
    // If conditions applied to a withheld value, a caller could find the value by guessing.
    if (withheld && (this.#byValue || (this.#conditions && !outlined))) return undefined;
    const revealed = this.#withMasked ? withMasked : (record: T): T => record;
    const visible = withheld ? stored : secrets ? revealed(stored) : masked(stored);
    const record = this.#conditions ? underConditions(visible, this.#conditions) : visible;
    if (!record || (!withheld && !this.#pick && this.#grant.unlimited)) return record;

    const shown: Shown = { ...record };
    for (const name of LINKS)
      if (shown[name] !== undefined && !this.#grant.allows(shown[name])) shown[name] = undefined;
    if (shown.causedBy && !this.#grant.allows(shown.causedBy.key)) shown.causedBy = undefined;
    for (const name of VALUES) {
      if (shown[name] === undefined) continue;
      if (withheld) shown[name] = outlined ? outlineOfSecret(shown[name]) : null;
      if (this.#pick && shown[name] !== null) shown[name] = this.#pick(shown[name]);
    }
    if (withheld) shown.withheld = true;
    if (withheld && shown.patch) shown.patch = [];
    return shown as T;
  }

  /** An event of a watch or of history as the caller may see it. Undefined if it is hidden. */
  event<T extends StateEvent>(event: T): T | undefined {
    const any: StateEvent = event;
    switch (any.type) {
      case 'synced':
      case 'reset':
        return event;
      case 'invalid':
        return this.#grant.readablePart(any) && event;
      case 'gap':
        return gapFor(this.#grant, any) as T | undefined;
      default:
        return this.record(any) as T | undefined;
    }
  }

  invalid(records: readonly InvalidRecord[]): InvalidRecord[] {
    return records.filter((record) => this.#grant.readablePart(record));
  }
}
