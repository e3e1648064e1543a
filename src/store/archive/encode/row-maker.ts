import { isUtf8 } from 'node:buffer';
import { crc32 } from 'node:zlib';
import { isFields, parseJson, printJson } from '../../../text/index.ts';
import { conceal, shownIn } from '../../core/codec/concealed.ts';
import {
  type Envelope,
  type Meta,
  metaOf,
  parseEnvelope,
  purgedBytes,
  type StoredRecord,
} from '../../core/codec/envelope.ts';
import { Keyring } from '../../core/codec/keyring.ts';
import { jsonBytes } from '../../core/etcd/types.ts';
import type { RecordChange, Revision } from '../../journal/format/revision.ts';
import { addTime, noTimes } from '../../journal/format/times.ts';
import { BEFORE_META, type Extra, type Row, storedCellOf, type Version } from '../files/rows.ts';
import { labelsOfRecord } from './labels.ts';
import type { BuiltInRules, Concealer, RegistryFacts } from './rules.ts';

const END_OF_META = '},"value":';
const CLOSING_BRACE = 0x7d;

/** A version as it is archived, with what its envelope says. `shown` is the value that anyone may see. */
interface ParsedVersion {
  source: StoredRecord;
  version: Version;
  meta: Meta;
  shown: unknown;
  /** See {@link BuiltInRules.fingerprintOf}. Only a version that is archived as it was stored has one. */
  fingerprint?: string | undefined;
}

/**
 * The last version that this thread has shipped of each record. The record's next change brings that version again, as
 * its previous one. Not parsing and searching it a second time makes shipping pods 30% faster.
 */
const shipped = new Map<string, { rev: number; checksum: number; fingerprint: string }>();
const MOST_REMEMBERED = 200_000;

function parsed(bytes: Buffer | undefined): unknown {
  try {
    return bytes && isUtf8(bytes) ? parseJson(bytes.toString()) : undefined;
  } catch {
    return undefined;
  }
}

/** Cuts an envelope that seems to hold nothing but its facts and a value into those two. */
function cutApart({
  bytes,
  rev,
  createRev,
  leased,
}: StoredRecord): (Version & Record<'meta' | 'value', Buffer>) | undefined {
  const end = bytes.indexOf(END_OF_META);
  if (end === -1 || bytes.at(-1) !== CLOSING_BRACE || !BEFORE_META.equals(bytes.subarray(0, BEFORE_META.length))) {
    return undefined;
  }
  const meta = bytes.subarray(BEFORE_META.length, end + 1);
  return { rev, createRev, leased, meta, value: bytes.subarray(end + END_OF_META.length, -1) };
}

function asParts(source: StoredRecord): ParsedVersion | undefined {
  const version = cutApart(source);
  const [meta, shown] = [parsed(version?.meta), parsed(version?.value)];
  return version && isFields(meta) && shown !== undefined ? { source, version, meta, shown } : undefined;
}

/** What an envelope holds, in itself or in its chunks. */
function contentOf(envelope: Envelope | undefined, body: Buffer | undefined): Omit<Envelope, 'annals'> {
  return (envelope?.chunks ? (parsed(body) as Envelope | undefined) : envelope) ?? {};
}

function asWhole(source: StoredRecord, stored: StoredRecord): ParsedVersion {
  const { rev, createRev, leased, bytes, body } = stored;
  const envelope = parseEnvelope(bytes);
  const { value, concealed } = contentOf(envelope, body);
  const shown = (concealed && shownIn(value, concealed)) ?? value;
  const visible = shown === undefined ? undefined : jsonBytes(shown);
  const version = { rev, createRev, leased, value: visible, stored: storedCellOf(stored) };
  return { source, version, meta: envelope?.annals ?? {}, shown };
}

/** An outside edit may have put anything in its envelope. */
function text(field: unknown): string | undefined {
  return typeof field === 'string' ? field : undefined;
}

/** Turns changes and records into rows. Give it each key's changes together and in order, to have each parsed once. */
export class RowMaker {
  /** The bounds of the times of the changes so far. */
  readonly times = noTimes();
  readonly #rules: BuiltInRules;
  readonly #registry: RegistryFacts;
  readonly #keyring: Keyring;
  readonly #concealer: Concealer;
  /** Other settings may find other secrets, so they are part of each checksum. */
  readonly #settingsChecksum: number;
  #last: ParsedVersion | undefined;

  constructor(rules: BuiltInRules, registry: RegistryFacts) {
    this.#rules = rules;
    this.#registry = registry;
    this.#keyring = new Keyring(registry.keyring);
    this.#concealer = rules.concealerFor(registry.settings, this.#keyring);
    this.#settingsChecksum = crc32(JSON.stringify(registry.settings));
  }

  /** Without a revision, the row is a snapshot's. */
  rowOf(change: RecordChange, revision?: Revision): Row {
    const { path, stamp, inferred } = change;
    const { now, before, isStatusOnly } = this.#versionsOf(change);
    if (revision) this.#remember(path, now);
    const isOwn = revision?.own ?? now?.meta.time !== undefined;
    const meta: Meta = isOwn ? (now?.meta ?? stamp ?? {}) : {};
    const { kind, namespace, name, uid, statusOnly, reportedAt } = labelsOfRecord(path, this.#collectionOf(path), () =>
      this.#rules.labelsOf(path, now?.shown, before?.shown),
    );
    const outside = !now && change.previous?.leased ? 'expiry' : 'outside';
    const time = Date.parse(text(meta.time) ?? revision?.time ?? '') || revision?.clock;
    if (revision) addTime(this.times, time!, revision.clock);
    if (revision && reportedAt && reportedAt > time!) addTime(this.times, reportedAt, revision.clock);
    return {
      key: path,
      rev: revision?.rev ?? change.record!.rev,
      record: now?.version,
      previous: before?.version,
      extra: (stamp ?? inferred) && JSON.stringify({ stamp, inferred } satisfies Extra),
      plain: {
        cluster: this.#registry.cluster,
        kind,
        namespace,
        name,
        uid,
        time: time && Math.floor(time),
        type: revision && (!now ? 'delete' : before ? 'update' : 'create'),
        actor: text(meta.actor),
        manager: text(meta.manager),
        release: text(meta.release),
        reason: text(meta.reason),
        cause: isOwn ? (text(meta.cause) ?? 'write') : outside,
        status_only: isStatusOnly || statusOnly === true,
        alias_of: text((now ?? before)?.meta.aliasOf),
        moved_from: text(meta.movedFrom),
        moved_to: text(meta.movedTo),
      },
    };
  }

  /** With `isStatusOnly`, the version before has not been parsed, since the row needs nothing from it. */
  #versionsOf({ record, previous }: RecordChange): Partial<Record<'now' | 'before', ParsedVersion | undefined>> & {
    isStatusOnly?: true;
  } {
    const known = previous && shipped.get(previous.path);
    if (!record || !previous || known?.rev !== previous.rev || known.checksum !== this.#checksumOf(previous)) {
      return { before: previous && this.#parse(previous), now: record && this.#parse(record) };
    }
    const now = this.#parse(record);
    if (now.fingerprint !== known.fingerprint) return { now, before: asParts(previous) };
    const before = { source: previous, version: cutApart(previous)!, meta: {}, shown: undefined };
    return { now, before, isStatusOnly: true };
  }

  #remember(path: string, version: ParsedVersion | undefined): void {
    if (!version?.fingerprint) return void shipped.delete(path);
    if (shipped.size >= MOST_REMEMBERED) shipped.clear();
    const { source, fingerprint } = version;
    shipped.set(path, { rev: source.rev, checksum: this.#checksumOf(source), fingerprint });
  }

  #checksumOf({ bytes }: StoredRecord): number {
    return crc32(bytes, this.#settingsChecksum);
  }

  #collectionOf(path: string): RegistryFacts['collections'][number] | undefined {
    return this.#registry.collections.find(({ root }) => path.startsWith(root) && path[root.length] === '/');
  }

  #parse(source: StoredRecord): ParsedVersion {
    const last = this.#last;
    if (last?.source.path === source.path && last.source.rev === source.rev && last.source.bytes.equals(source.bytes)) {
      return last;
    }
    const isBuiltIn = this.#collectionOf(source.path)?.isBuiltIn === true;
    try {
      return (this.#last = this.#parseAnew(source, isBuiltIn));
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      // An outside edit may be nested too deeply to be printed, and must not stop the shipper. A built-in record then
      // loses its value, which could not be searched for credentials.
      const { rev, createRev, leased } = source;
      const stored = storedCellOf(isBuiltIn ? { bytes: purgedBytes(source.bytes) } : source);
      return { source, version: { rev, createRev, leased, stored }, meta: metaOf(source.bytes), shown: undefined };
    }
  }

  #parseAnew(source: StoredRecord, isBuiltIn: boolean): ParsedVersion {
    const found = asParts(source) ?? asWhole(source, source);
    if (!isBuiltIn) return found;
    const concealed = this.#concealed(found);
    if (concealed) return asWhole(source, concealed);
    if (!found.version.stored) found.fingerprint = this.#rules.fingerprintOf(found.shown);
    return found;
  }

  /** The record with its secrets concealed, if it was stored with them in the clear. */
  #concealed({ source, version, meta, shown }: ParsedVersion): StoredRecord | undefined {
    const envelope = version.stored && parseEnvelope(source.bytes);
    if (shown === undefined || contentOf(envelope, source.body).concealed) return undefined;
    const { path, rev, createRev } = source;
    const decided = this.#concealer({ path, rev, createRev, meta, value: shown });
    if (!decided) return undefined;
    const content = conceal(decided.value, decided.concealment, (part) => this.#keyring.encrypt(printJson(part), path));
    if (!envelope?.chunks) return { ...source, bytes: jsonBytes({ annals: meta, ...content }) };
    // The large value gets an id of its own, because etcd may still hold the original under the old one.
    const body = jsonBytes(content);
    const chunks = { id: `${envelope.chunks.id}c`, bytes: body.length, crc: crc32(body) };
    return { ...source, bytes: jsonBytes({ annals: meta, chunks, chunked: true }), body };
  }
}
