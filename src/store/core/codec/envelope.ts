import { isFields, parseJson } from '../../../text/index.ts';
import type { Attribution, Origin } from '../options.ts';
import type { ConcealedPart } from './concealed.ts';
import type { Ciphertext } from './keyring.ts';

/** Who made a change, and why. */
export interface Stamp extends Origin {
  actor?: string;
  reason?: string;
}

/** What is stored beside a value. */
export interface Meta extends Stamp {
  time?: string;
  ttl?: number;
  /** The collection's version, when above 1. */
  version?: number;
  /** The revisions that an imported record had where it came from. */
  imported?: { rev: number; createRev: number };
  /** For an imported record that was written again: the revision at which it was created in its first registry. */
  createRev?: number;
  purged?: true;
}

/** Refers to a body that is too large to be stored in place. */
export interface ChunkRef {
  id: string;
  bytes: number;
  crc: number;
}

/** A record's value in etcd: `annals`, and one of `value`, `encrypted` and `chunks`, or `concealed`. */
export interface Envelope {
  annals: Meta;
  value?: unknown;
  encrypted?: Ciphertext;
  concealed?: ConcealedPart;
  chunks?: ChunkRef;
}

/** One version of a record, unparsed, from etcd or from the journal. */
export interface StoredRecord {
  path: string;
  bytes: Buffer;
  rev: number;
  createRev: number;
  leased: boolean;
  /** The content of its chunks, once fetched. */
  body?: Buffer | undefined;
}

const OPENING = '{"annals":{"time":"';
const TIME_PLACEHOLDER = '0000-00-00T00:00:00.000Z';
/** No other envelope ends like this, so references are found without parsing. */
const CHUNKED_ENDING = Buffer.from(',"chunked":true}');
const LETTER_E = 0x65;

export function stampOf({ actor, reason, origin }: Attribution, defaultActor: string): Stamp {
  return { actor: actor ?? defaultActor, reason, ...origin };
}

/** The start of an envelope, up to its value. `meta` must have an actor. {@link setTime} fills in the time. */
export function openingOf(meta: Meta): string {
  return `${OPENING}${TIME_PLACEHOLDER}",${JSON.stringify(meta).slice(1)},`;
}

/** Joins `text`, `rest` and a closing brace, which together must be an envelope's JSON. */
export function envelopeBytes(text: string, rest: string | Buffer): Buffer {
  if (typeof rest === 'string') return Buffer.from(`${text}${rest}}`);
  return Buffer.concat([Buffer.from(text), rest, Buffer.from('}')]);
}

export function chunkedBody(ref: ChunkRef): string {
  return `"chunks":${JSON.stringify(ref)},"chunked":true`;
}

/** All writes of a batch carry the time at which it is sent. */
export function setTime(envelope: Buffer, time: string): void {
  envelope.write(time, OPENING.length, 'latin1');
}

/** Reads an envelope, or gives undefined if it is not JSON. Bare JSON from etcdctl counts as a value alone. */
export function parseEnvelope(bytes: Buffer): Envelope | undefined {
  try {
    const parsed = parseJson(bytes.toString());
    return isFields(parsed) && isFields(parsed.annals)
      ? (parsed as unknown as Envelope)
      : { annals: {}, value: parsed };
  } catch {
    return undefined;
  }
}

/** What is stored beside a value. The value itself is not parsed, unless the envelope has an unusual form. */
export function metaOf(bytes: Buffer): Meta {
  const end = bytes.indexOf('},"value":');
  const opening = end > 0 ? parseEnvelope(Buffer.concat([bytes.subarray(0, end), Buffer.from('}}')])) : undefined;
  return (opening ?? parseEnvelope(bytes))?.annals ?? {};
}

export function chunkRefOf(bytes: Buffer): ChunkRef | undefined {
  const chunked = bytes[bytes.length - 2] === LETTER_E && CHUNKED_ENDING.equals(bytes.subarray(-CHUNKED_ENDING.length));
  const ref = chunked ? parseEnvelope(bytes)?.chunks : undefined;
  return typeof ref?.id === 'string' && typeof ref.bytes === 'number' ? ref : undefined;
}

/** The envelope with its value taken out. */
export function purgedBytes(bytes: Buffer): Buffer {
  const meta = parseEnvelope(bytes)?.annals;
  const evidence = isFields(meta?.evidence) ? { ...meta.evidence, digest: undefined } : undefined;
  try {
    return Buffer.from(JSON.stringify({ annals: { ...meta, evidence, purged: true } }));
  } catch {
    // An outside edit may have put there what cannot be printed again, such as JSON that is nested very deeply.
    return Buffer.from('{"annals":{"purged":true}}');
  }
}

/** The paths that a write or a delete names as its record's former or next home. */
export function movesOf(record: StoredRecord | undefined, stamp: Stamp | undefined): string[] {
  // Few writes are moves, and searching the start of the bytes costs far less than parsing them.
  if (record && record.bytes.lastIndexOf('"moved', record.bytes.indexOf('},"value":')) === -1) return [];
  const meta = record ? parseEnvelope(record.bytes)?.annals : stamp;
  return [meta?.movedFrom, meta?.movedTo].filter((path) => typeof path === 'string');
}

export function byPath(a: Pick<StoredRecord, 'path'>, b: Pick<StoredRecord, 'path'>): number {
  return a.path < b.path ? -1 : a.path > b.path ? 1 : 0;
}
