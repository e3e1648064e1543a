import { isUtf8 } from 'node:buffer';
import * as z from 'zod';
import { parseJson, printJson } from '../../../text/index.ts';
import type { StoredRecord } from '../../core/codec/envelope.ts';

/** The version of the export's lines. */
export const EXPORT_FORMAT = 1;

const whole = z.int().nonnegative();
/** In milliseconds since 1970, as far as a Date reaches. */
const clock = z.number().min(0).max(8.64e15);
const batch = z.string().regex(/^[\w-]{0,64}$/);
const position = z.object({ rev: whole.max(1e15 - 1), batch });
/** Whatever sorts before `~`, where the registry's own keys begin. */
const path = z.string().regex(/^[\0-}][\0-\xff]*$|^$/);
const note = z.string().max(1024).optional();
const interval = z.object({ from: z.string(), to: z.string() });

const payload = { json: z.unknown().optional(), base64: z.base64().optional() };
const hasPayload = ({ json, base64 }: Payload): boolean => (json === undefined) !== (base64 === undefined);
const version = { rev: whole, createRev: whole, leased: z.literal(true).optional(), ...payload };
const versionSchema = z.object(version).refine(hasPayload, 'needs one of json and base64');

const request = z.object({
  subject: path,
  began: clock.int(),
  ended: clock.int().max(1e14 - 1),
  source: z.enum(['audit', 'admission', 'restore']),
  verb: z.enum(['create', 'update', 'delete']),
  part: note,
  uid: note,
  from: note,
  to: note,
  digest: note,
  effect: z.enum(['certain', 'doubtful', 'repeat']).optional(),
  reason: z.string().max(8192).optional(),
  user: z.object({
    name: z.string().max(1024),
    groups: z.array(z.string().max(1024)).max(64).optional(),
    impersonatedBy: note,
    agent: note,
    address: note,
  }),
});

/** Requests travel on lines of this note. A reader that does not know them, such as release 0.1.0, then skips them. */
export const REQUESTS_NOTE = 'requests/exported';

/** The lines of an export, in the order in which their types may first appear. */
export const lineSchema = z.discriminatedUnion('type', [
  z.object({
    type: z.literal('annals-export'),
    format: z.literal(EXPORT_FORMAT),
    prefix: z.string(),
    time: z.string(),
    through: position,
    after: position.optional(),
    horizon: position.extend({ clock }),
    owned: z.boolean(),
  }),
  z.object({
    type: z.literal('collection'),
    root: z.string().regex(/^[!-}]+$/),
    segments: z.array(z.string()),
    version: z.int().positive(),
    encrypted: z.boolean(),
    schema: z.looseObject({}),
  }),
  z
    .object({ type: z.literal('note'), name: z.string().min(1), requests: z.array(request).optional(), ...payload })
    .refine(hasPayload),
  z.object({ type: z.literal('chunk'), id: z.string().regex(/^\w+$/), ...payload }).refine(hasPayload),
  position.extend({
    type: z.literal('revision'),
    own: z.boolean(),
    time: z.string(),
    clock,
    gaps: z.array(z.looseObject({ paths: z.array(z.string()), from: z.string(), reason: z.string() })).optional(),
  }),
  z.object({
    type: z.literal('change'),
    rev: whole,
    key: path,
    record: versionSchema.optional(),
    previous: versionSchema.optional(),
    stamp: z.looseObject({}).optional(),
    inferred: interval.optional(),
  }),
  z.object({ type: z.literal('record'), key: path, ...version }).refine(hasPayload, 'needs one of json and base64'),
  z.object({ type: z.literal('end'), cursor: z.string(), records: whole, changes: whole, crc: whole }),
]);

export type ExportLine = z.infer<typeof lineSchema>;
export type LineOf<Type extends ExportLine['type']> = Extract<ExportLine, { type: Type }>;
export type ExportHeader = LineOf<'annals-export'>;
type VersionLine = z.infer<typeof versionSchema>;

/** Stored bytes. They are written as JSON if that gives back the same bytes, which it does for all Annals writes. */
interface Payload {
  json?: unknown;
  base64?: string | undefined;
}

/** A payload's one field, as JSON text. It is spliced into its line, which spares serializing each value again. */
export function payloadField(bytes: Buffer): string {
  try {
    const text = bytes.toString();
    if (printJson(parseJson(text)) === text && isUtf8(bytes)) return `"json":${text}`;
  } catch {
    // An outside edit may hold anything.
  }
  return `"base64":"${bytes.toString('base64')}"`;
}

export function bytesOf({ json, base64 }: Payload): Buffer {
  return base64 === undefined ? Buffer.from(printJson(json)) : Buffer.from(base64, 'base64');
}

/** A version's fields, as JSON text. */
export function versionFields({ rev, createRev, leased, bytes }: StoredRecord): string {
  return `"rev":${rev},"createRev":${createRev},${leased ? '"leased":true,' : ''}${payloadField(bytes)}`;
}

/** A line as JSON text, with further `fields` that are text already. */
export function lineText(
  line: Pick<ExportLine, 'type'> & Record<string, unknown>,
  ...fields: (string | undefined)[]
): string {
  const more = fields.reduce<string>((text, field) => (field === undefined ? text : `${text},${field}`), '');
  return `${JSON.stringify(line).slice(0, -1)}${more}}\n`;
}

export function storedOf(key: string, from: VersionLine): StoredRecord {
  return { path: key, bytes: bytesOf(from), rev: from.rev, createRev: from.createRev, leased: from.leased === true };
}
