import type { ZodError, ZodSafeParseResult } from 'zod';
import { AnnalsError, hasCode } from '../../../errors/index.ts';
import type { Entry, InvalidRecord, Provenance } from '../../../events/index.ts';
import type { Definition, Key } from '../../../keys/index.ts';
import { parseJson, printJson } from '../../../text/index.ts';
import type { Catalog } from '../catalog/catalog.ts';
import type { Etcd } from '../etcd/client.ts';
import type { Kv } from '../etcd/types.ts';
import type { Layout } from '../layout.ts';
import { limits } from '../limits.ts';
import { chunkFolder, readPieces } from './chunks.ts';
import { conceal, type Concealment, rememberShown, reveal } from './concealed.ts';
import { conform } from './conform.ts';
import {
  chunkRefOf,
  type Envelope,
  envelopeBytes,
  type Meta,
  openingOf,
  parseEnvelope,
  type StoredRecord,
} from './envelope.ts';
import { checkJson, checkOutsideEdit, tooLong } from './json.ts';
import type { Ciphertext, Keyring } from './keyring.ts';

/** What decoding needs of a stored version. */
export type Decodable = Pick<StoredRecord, 'path' | 'bytes' | 'rev' | 'body'>;

/** A stored version, read through a collection's definition. */
export type Decoded = { meta: Meta; encrypted: boolean; concealed?: Concealment | undefined } & (
  | { value: unknown; /** Upgraded, but with all its fields. */ raw: unknown; invalid?: undefined }
  | { value?: undefined; invalid: InvalidRecord }
);

/** A value that passed every check, ready to be stored. */
export interface Encoded {
  value: unknown;
  envelope: Buffer;
  /** Where the envelope's last fields, which hold the value, begin. */
  bodyAt: number;
  encrypted: boolean;
}

/** Describes schema errors by their fields and expectations. It never quotes a value. */
function describeIssues({ issues }: ZodError): string {
  const shown = issues.slice(0, 5).map(({ path, message }) => `${path.map(String).join('.') || 'value'}: ${message}`);
  return shown.join('; ') + (issues.length > shown.length ? `; and ${issues.length - shown.length} more` : '');
}

/** An error from a user's refinement may quote the value, so only the error's name is passed on. */
function parse(definition: Definition, value: unknown, path: string): unknown {
  let result: ZodSafeParseResult<unknown>;
  try {
    result = conform(definition, value);
  } catch (thrown) {
    const remedy = 'Its refinements must be synchronous, and return false rather than throw';
    throw new AnnalsError('INVALID', `The schema threw ${kindOf(thrown)} on the value for ${path}. ${remedy}.`);
  }
  if (result.success) return result.data;
  throw new AnnalsError('INVALID', `The value for ${path} fails its schema. ${describeIssues(result.error)}.`);
}

function kindOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.name : 'a value';
}

function unreadable(code: InvalidRecord['code'], why: string): AnnalsError {
  return new AnnalsError(code, why);
}

function segmentCount(path: string): number {
  let count = 1;
  for (let slash = path.indexOf('/'); slash !== -1; slash = path.indexOf('/', slash + 1)) count++;
  return count;
}

/** Copies the facts of a write onto an entry or event. The owner and the alias come from the `record` shown. */
export function addProvenance(target: Provenance, meta: Meta, encrypted: boolean, record: Meta = meta): void {
  if (meta.reason !== undefined) target.reason = meta.reason;
  if (meta.manager !== undefined) target.manager = meta.manager;
  if (meta.release !== undefined) target.release = meta.release;
  if (record.owner !== undefined) target.owner = record.owner;
  if (record.aliasOf !== undefined) target.aliasOf = record.aliasOf;
  if (encrypted) target.encrypted = true;
}

export function entryOf(
  { path, rev, createRev }: Pick<StoredRecord, 'path' | 'rev' | 'createRev'>,
  { value, meta, encrypted }: { value?: unknown; meta: Meta; encrypted: boolean },
): Entry {
  const entry: Entry = { key: path, value, rev, createRev, time: meta.time, actor: meta.actor };
  if (meta.ttl !== undefined) entry.ttl = meta.ttl;
  if (meta.authored !== undefined) entry.authored = meta.authored;
  addProvenance(entry, meta, encrypted);
  return entry;
}

/** The collection version that a decoded value has. A stored descriptor has no upgrades, so it changes none. */
export function versionRead({ meta }: Decoded, definition: Definition): number {
  return definition.described ? (meta.version ?? 1) : definition.version;
}

export function invalidError({ key, rev, code, error }: InvalidRecord): AnnalsError {
  return new AnnalsError(code, `${key} at revision ${rev} cannot be read: ${error}.`);
}

/** Turns values into stored bytes and back: validation, upgrades, encryption and chunks. */
export class Codec {
  readonly keyring: Keyring;
  /** Called when a record's chunks are missing. It may throw, or replace the record's bytes. */
  onMissingChunks: (stored: StoredRecord, id: string, signal?: AbortSignal) => Promise<void> = () => Promise.resolve();
  readonly #etcd: Etcd;
  readonly #layout: Layout;
  readonly #catalog: Catalog;

  constructor(etcd: Etcd, layout: Layout, catalog: Catalog, keyring: Keyring) {
    this.#etcd = etcd;
    this.#layout = layout;
    this.#catalog = catalog;
    this.keyring = keyring;
  }

  /** The value as its schema gives it back. */
  validate({ path, definition }: Key, input: unknown): unknown {
    checkJson(input, path);
    const value = parse(definition, input, path);
    if (value !== input) checkJson(value, path);
    if (definition.narrows) parse(definition.narrows, value, path);
    return value;
  }

  /** `serialized`, if given, must be the value as JSON. */
  encode(
    path: string,
    value: unknown,
    meta: Meta,
    encrypted: boolean,
    serialized?: Buffer,
    concealed?: Concealment,
  ): Encoded {
    const json = serialized ?? printJson(value);
    // A UTF-16 unit takes at most three bytes, so most values need no counting.
    if (json.length * 3 > limits.valueBytes && Buffer.byteLength(json) > limits.valueBytes) throw tooLong(path);
    const opening = openingOf(meta);
    let envelope: Buffer;
    if (encrypted) envelope = envelopeBytes(`${opening}"encrypted":`, JSON.stringify(this.keyring.encrypt(json, path)));
    else if (concealed) {
      const fields = conceal(value, concealed, (secrets) => this.keyring.encrypt(printJson(secrets), path));
      envelope = envelopeBytes(opening, printJson(fields).slice(1, -1));
      rememberShown(value, concealed.shown);
    } else envelope = envelopeBytes(`${opening}"value":`, json);
    return { value, envelope, bodyAt: Buffer.byteLength(opening), encrypted };
  }

  stored({ key, value, rev, createRev, lease }: Kv): StoredRecord {
    const stored = { path: this.#layout.pathOf(key), bytes: value, rev, createRev, leased: lease !== '' };
    const importedThrough = this.#catalog.format?.importedThrough ?? 0;
    if (createRev > importedThrough) return stored;
    const { imported, createRev: kept = createRev } = parseEnvelope(value)?.annals ?? {};
    return rev > importedThrough ? { ...stored, createRev: kept } : { ...stored, ...imported };
  }

  /** Fetches the chunks that these records need for decoding. It returns undefined if they need none. */
  fetchChunks(records: Iterable<StoredRecord | undefined>, signal?: AbortSignal): Promise<void> | undefined {
    let fetching: Promise<void> | undefined;
    for (const record of records) {
      const ref = record && !record.body && chunkRefOf(record.bytes);
      if (!ref) continue;
      fetching = (fetching ?? Promise.resolve()).then(async () => {
        record.body ??= await readPieces(this.#etcd, chunkFolder(this.#layout, ref.id), ref.crc, { signal });
        if (!record.body) await this.onMissingChunks(record, ref.id, signal);
      });
    }
    return fetching;
  }

  /** Never throws: a record that cannot be read comes back as `invalid`. */
  decode(stored: Decodable, definition: Definition): Decoded {
    const envelope = parseEnvelope(stored.bytes);
    const meta = envelope?.annals ?? {};
    let encrypted = false;
    try {
      if (!envelope) throw unreadable('INVALID', 'it is not JSON');
      if (meta.actor === undefined) checkOutsideEdit(stored.bytes);
      if (meta.purged) throw unreadable('HISTORY_GONE', 'its value was purged');
      if (segmentCount(stored.path) !== segmentCount(definition.root) + definition.segments.length) {
        throw unreadable('INVALID', 'its path has the wrong number of segments');
      }
      const content = envelope.chunks ? this.#chunked(stored) : envelope;
      encrypted = content.encrypted !== undefined;
      const { value, concealed } = this.#open(content, stored.path);
      if (value === undefined) throw unreadable('INVALID', 'it holds no value');
      const version = meta.version ?? 1;
      if (definition.described && version !== definition.version)
        return { meta, encrypted, concealed, value, raw: value };
      const raw = version === definition.version ? value : upgrade(value, version, definition);
      const result = conform(definition, raw);
      if (!result.success) throw unreadable('INVALID', `it fails its schema. ${describeIssues(result.error)}`);
      if (concealed) rememberShown(result.data, concealed.shown);
      return { meta, encrypted, concealed, value: result.data, raw };
    } catch (thrown) {
      // An error from a user's upgrade or refinement may quote the value.
      const ours = hasCode(thrown, 'INVALID', 'NO_KEY', 'HISTORY_GONE', 'CORRUPT');
      const code = ours ? (thrown.code as InvalidRecord['code']) : 'INVALID';
      const error = ours ? thrown.message : `its schema or upgrade threw ${kindOf(thrown)}`;
      return { meta, encrypted, invalid: { key: stored.path, rev: stored.rev, error, code } };
    }
  }

  #open(
    { value, encrypted, concealed }: Omit<Envelope, 'annals'>,
    path: string,
  ): { value: unknown; concealed?: Concealment } {
    if (!encrypted && !concealed) return { value };
    const decrypt = (ciphertext: Ciphertext): unknown => parseJson(this.keyring.decrypt(ciphertext, path));
    return encrypted ? { value: decrypt(encrypted) } : reveal(value, concealed!, this.keyring, decrypt);
  }

  #chunked({ body }: Decodable): Omit<Envelope, 'annals'> {
    if (!body) throw unreadable('CORRUPT', 'its chunks are missing or damaged');
    return parseJson(body.toString()) as Envelope;
  }
}

function upgrade(value: unknown, from: number, { version, upgrades }: Definition): unknown {
  if (!(from >= 1 && from <= version)) {
    throw unreadable(
      'INVALID',
      `it was written with version ${from} of its collection, and this program has ${version}`,
    );
  }
  let upgraded = value;
  for (let step = from + 1; step <= version; step++) upgraded = upgrades[step] ? upgrades[step]!(upgraded) : upgraded;
  return upgraded;
}
