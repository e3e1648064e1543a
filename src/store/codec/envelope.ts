import { parseJson } from '../../text/index.ts';
import type { Attribution, Origin } from '../options.ts';
import type { ConcealedPart } from './concealed.ts';
import { isFields } from './json.ts';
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
  /** On later writes of an imported record: the revision at which it was created where it came from. */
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
export interface Stored {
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
const CLOSING_BRACE = 0x7d;

/** Envelopes live briefly, and are cut from shared slabs. Node's own pool would be used up by every second pod. */
const SLAB_BYTES = 128 * 1024;
let [slab, used] = [Buffer.alloc(0), 0];

export function stampOf({ actor, reason, origin }: Attribution, defaultActor: string): Stamp {
  return { actor: actor ?? defaultActor, reason, ...origin };
}

/** An envelope up to its last field. `meta` must have an actor. The time is left for {@link setTime}. */
export function openingOf(meta: Meta): string {
  return `${OPENING}${TIME_PLACEHOLDER}",${JSON.stringify(meta).slice(1)},`;
}

/** `text` and then `rest` are the envelope's JSON, all but its closing brace. */
export function envelopeBytes(text: string, rest: string | Buffer): Buffer {
  const most = 3 * text.length + (typeof rest === 'string' ? 3 : 1) * rest.length + 1;
  if (most > SLAB_BYTES / 4) return Buffer.concat([Buffer.from(text), Buffer.from(rest), Buffer.of(CLOSING_BRACE)]);
  if (used + most > slab.length) [slab, used] = [Buffer.allocUnsafeSlow(SLAB_BYTES), 0];
  const start = used;
  used += slab.write(text, used);
  used += typeof rest === 'string' ? slab.write(rest, used) : rest.copy(slab, used);
  slab[used++] = CLOSING_BRACE;
  return slab.subarray(start, used);
}

export function chunkedBody(ref: ChunkRef): string {
  return `"chunks":${JSON.stringify(ref)},"chunked":true`;
}

/** All writes of a batch carry the time at which it is sent. */
export function setTime(envelope: Buffer, time: string): void {
  envelope.write(time, OPENING.length, 'latin1');
}

/** Reads an envelope. Bare JSON, as put by etcdctl, counts as a value with nothing beside it. Undefined if not JSON. */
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

export function chunkRefOf(bytes: Buffer): ChunkRef | undefined {
  const chunked = bytes[bytes.length - 2] === LETTER_E && CHUNKED_ENDING.equals(bytes.subarray(-CHUNKED_ENDING.length));
  const ref = chunked ? parseEnvelope(bytes)?.chunks : undefined;
  return typeof ref?.id === 'string' && typeof ref.bytes === 'number' ? ref : undefined;
}

/** The envelope with its value taken out. */
export function purgedBytes(bytes: Buffer): Buffer {
  return Buffer.from(JSON.stringify({ annals: { ...parseEnvelope(bytes)?.annals, purged: true } }));
}
