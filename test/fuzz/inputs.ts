import { readFileSync } from 'node:fs';
import { crc32, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { buildFilter } from '../../src/store/archive/files/key-filter.ts';
import { formatCursor } from '../../src/store/core/cursor.ts';
import { compressQuickly, frame } from '../../src/store/journal/format/frame.ts';
import { parseJson, printJson } from '../../src/text/index.ts';
import { alteredJson, damaged, jsonTexts, mostly, overwritten, texts } from './mutate.ts';
import * as samples from './samples.ts';
import type { Input } from './serve.ts';
import { tableFiles } from './tables.ts';

const any = fc.constantFrom;
const bytesOf = (text: string): Buffer => Buffer.from(text);
const jsonFile = (value: unknown) => jsonTexts(fc.constant(value)).map(bytesOf);
const orDamaged = (bytes: fc.Arbitrary<Buffer>) => fc.oneof(bytes, bytes, bytes, damaged(bytes));
/** The signs of a grammar, which are given with spaces between them. */
const grammar = (valid: string[], signs: string) => texts(any(...valid), signs.split(' '));

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** A few kilobytes that unpack to more than the sandbox's memory. */
export const BOMB = compressQuickly(Buffer.alloc(600 * 2 ** 20));

/** A segment of this table and these packed values, after the size that a summary would give it. */
export function segmentOf(rows: string, values = compressQuickly(samples.SEGMENT_VALUES)): Buffer {
  const table = bytesOf(`{"after":0,"through":100,"batch":"a-1"}\n${rows}\n`);
  return Buffer.concat([uint32(table.length + samples.SEGMENT_VALUES.length), frame(compressQuickly(table), values)]);
}

function segments(): fc.Arbitrary<Buffer> {
  const whole = jsonTexts(fc.constant(samples.SEGMENT_ROW)).map((row) => segmentOf(row));
  const valid = segmentOf(JSON.stringify(samples.SEGMENT_ROW));
  const broken = damaged(fc.constant(valid)).filter(({ length }) => length >= 4);
  const bombs = any(segmentOf(JSON.stringify(samples.SEGMENT_ROW), BOMB), Buffer.concat([uint32(100), frame(BOMB)]));
  return mostly(fc.oneof(whole, whole, broken), bombs);
}

/** A summary with the right checksum. */
export function summaryOf(body: Buffer): Buffer {
  return Buffer.concat([body, uint32(crc32(body))]);
}

function outboxEntries(): fc.Arbitrary<Buffer> {
  const framed = orDamaged(jsonFile(samples.OUTBOX_HEADER).map((header) => frame(header, samples.OUTBOX_VALUES)));
  const plain = framed.map((bytes) => Buffer.concat([Buffer.of(0), bytes]));
  const packed = orDamaged(framed.map((bytes) => Buffer.concat([Buffer.of(1), compressQuickly(bytes)])));
  return mostly(fc.oneof(plain, packed), mostly(packed, fc.constant(Buffer.concat([Buffer.of(1), BOMB]))));
}

/** Gzip files may be joined, and this one unpacks to more than the sandbox's memory. */
export const GZIP_BOMB = Buffer.concat(Array<Buffer>(600).fill(gzipSync(Buffer.alloc(2 ** 20, ' '))));

/** A key filter of two blocks, after a line with the entry that names it in a list of tables. */
export function filterOf(ref: string, bytes = FILTER): Buffer {
  return Buffer.concat([bytesOf(`${ref.replaceAll('\n', ' ')}\n`), bytes]);
}

const FILTER = buildFilter(new Set(Array.from({ length: 200 }, (_, index) => `test/${index}`))).bytes;

function keyFilters(): fc.Arbitrary<Buffer> {
  const ref = { name: 'a.parquet', start: 0, blocks: 2 };
  const bytes = fc.oneof(overwritten(fc.constant(FILTER)), damaged(fc.constant(FILTER)));
  const withChecksums = overwritten(fc.constant(FILTER)).map((filter) =>
    Buffer.concat([0, 256].map((start) => summaryOf(filter.subarray(start, start + 252)))),
  );
  return fc.oneof(
    alteredJson(fc.constant(ref)).map((other) => filterOf(other)),
    fc.oneof(bytes, withChecksums).map((other) => filterOf(JSON.stringify(ref), other)),
  );
}

const envelopes = jsonTexts(any<unknown>(...samples.ENVELOPES)).map(bytesOf);

export const EXPORT_LINES = readFileSync(new URL('../fixtures/format-1/export.jsonl', import.meta.url), 'utf8')
  .trimEnd()
  .split('\n');

/** An export whose end line has the checksum of the lines before it. */
function withChecksum(lines: string[]): string {
  const canonical = (line: string): string => {
    try {
      return printJson(parseJson(line));
    } catch {
      return line;
    }
  };
  const crc = lines.slice(0, -1).reduce((sum, line) => crc32(`${canonical(line)}\n`, sum), 0);
  return lines.with(-1, lines.at(-1)!.replace(/"crc":\d+/, `"crc":${crc}`)).join('\n');
}

/** A text as files hold it: in UTF-8 or UTF-16, and with either line ending. */
function saved(text: fc.Arbitrary<string>): fc.Arbitrary<Buffer> {
  const forWindows = text.map((one) => Buffer.from(`\uFEFF${one.replaceAll('\n', '\r\n')}`, 'utf16le'));
  return fc.oneof({ arbitrary: text.map(bytesOf), weight: 5 }, { arbitrary: forWindows, weight: 1 });
}

function exportFiles(): fc.Arbitrary<Buffer> {
  const altered = EXPORT_LINES.map((line, at) =>
    jsonTexts(fc.constant(JSON.parse(line))).map((other) => withChecksum(EXPORT_LINES.with(at, other))),
  );
  const row = fc.nat(EXPORT_LINES.length - 1);
  const moved = fc.tuple(row, row).map(([from, to]) => withChecksum(EXPORT_LINES.with(to, EXPORT_LINES[from]!)));
  return orDamaged(saved(fc.oneof(...altered, moved, moved, moved)));
}

function auditLogs(): fc.Arbitrary<Buffer> {
  const native = alteredJson(any<unknown>(...samples.AUDIT_EVENTS));
  const entry = fc.oneof(
    native,
    jsonTexts(any<unknown>(...samples.AUDIT_EVENTS, samples.GKE_ENTRY, samples.GKE_ENTRY, samples.AKS_ROW)),
    native.map((event) => JSON.stringify({ timestamp: 1, message: event })),
    native.map((event) => JSON.stringify({ category: 'kube-audit', properties: { log: event } })),
  );
  const layout = any<(entries: string[]) => string>(
    (entries) => entries.join('\n'),
    (entries) => entries.map((one) => `2026-03-01T14:05:00.000Z kube-apiserver-audit ${one}\n`).join(''),
    (entries) => `[${entries.join()}]`,
    (entries) => `{\n  "kind": "EventList",\n  "items": [\n    ${entries.join(',\n    ')}\n  ]\n}\n`,
  );
  const whole = fc.tuple(layout, fc.array(entry, { minLength: 1, maxLength: 3 })).map(([join, all]) => join(all));
  const signs = ['{', '}', '[', ']', '"', '\\', ',', '{}', '{\n', '{"items":[', '"a":1,', '2026-03-01T14 '];
  const log = saved(fc.oneof(whole, whole, texts(whole, signs)));
  return orDamaged(
    fc.oneof(
      log,
      log,
      log.map((bytes) => gzipSync(bytes)),
    ),
  );
}

const cursors = [{}, { inside: '1pod/shop/web' }, { listed: 'flag/a' }].map((place) =>
  formatCursor({ rev: 1234, batch: 'af20f27924cd2c2e-14', ...place }),
);
const JSON_PATHS = [
  ['.metadata.name', '..image', '.spec.containers[*].ports[0:1]', String.raw`.metadata.labels.example\.com/tier`],
  ['.spec.containers[?(@.name == "app")].image', '.spec..ports[?(@.port>=80)]', ".metadata['name']"],
].flat();
const JSON_PATH_SIGNS = String.raw`. .. [ ] [?(@ )] == < ' " \ * : , { } @ $ -1 a`;

/** What each parser in `programs/parsers.ts` is given. */
export const inputs = {
  paths: grammar(['pod/shop/web/-/web-1', 'flag/a~2Fb/', 'pod/*/caf~C3~A9'], '/ * ~ ~2 ~FF ~C3 . .. % a -'),
  cursors: grammar([...cursors, ...cursors.map((one) => `${one}.pabcdefgh`)], '. .i .s .p 0 9 YQ a - ='),
  conditions: grammar(
    [
      ['status.phase=Running,!a', 'spec.containers[*].memory>=512Mi', 'metadata.labels["example.com/tier"]!="2"'],
      ['spec.containers.image=~nginx:1.*|*redis?', String.raw`status.note!~'*a*a*\*'`, 'status.count<1e30', 'a[0]=1'],
    ].flat(),
    String.raw`a . [ ] [*] " ' 0 = ! < > , =~ !~ * ? | \ Gi MB`,
  ),
  'label selectors': grammar(
    ['app=web,!odd', 'example.com/tier in (1,2)', 'app notin (db,)', 'example.com/tier>1', 'odd!=a'],
    'a b.io/ . = ! ( ) , in notin < > 1 -',
  ),
  times: grammar(
    ['1234', '1h30m ago', '14:05', '2026-03-01', '2026-03-29 02:30:00.5 UTC-02:30', '2026-03-01T14:05:00Z'],
    '2026 0000 - 01 99 : T Z + . m w 9999999999 -12-31',
  ),
  durations: grammar(['90s', '1h30m', '1.5d', '1w2d3h4m5s6ms', '0'], '0 9 9999999999 . - ms s w e'),
  quantities: grammar(['500m', '1.5Gi', '129e6', '-.5E', '+8Ei'], '0 9 . + - e E i Ki n e99 e-99'),
  JSON: jsonTexts(fc.oneof(fc.jsonValue(), fc.constant(samples.MANIFEST))),
  'custom columns': grammar(
    JSON_PATHS.flatMap((path) => [`A:${path}`, `KEY:@key,B:{${path}}`]),
    JSON_PATH_SIGNS,
  ),
  'printer columns': grammar(JSON_PATHS, JSON_PATH_SIGNS),
  segments: segments(),
  summaries: orDamaged(orDamaged(jsonFile(samples.SUMMARY).map((facts) => frame(facts, uint32(7)))).map(summaryOf)),
  'outbox entries': outboxEntries(),
  'archive owners': jsonFile({ format: 1, registry: 'c821c6db', prefix: '/annals' }),
  'names of commits': grammar(['0000000000000007.json', '9999999999999999.json'], '0 9 / /commits/ .json'),
  commits: orDamaged(jsonFile(samples.COMMIT)),
  manifests: jsonFile(samples.MANIFEST),
  'lists of change files': jsonFile(samples.MANIFEST.files),
  'lists of tables': jsonFile([samples.ROW_TABLE]),
  'lists of requests': jsonFile([samples.REQUEST_FILE]),
  'key filters': keyFilters(),
  'tables of rows': tableFiles(samples.ROWS),
  'tables of revisions': tableFiles(samples.REVISIONS),
  'tables of requests': tableFiles(samples.REQUESTS),
  'stored cells': orDamaged(
    fc.tuple(envelopes, fc.oneof(fc.constant(bytesOf('')), envelopes)).map((parts) => frame(...parts)),
  ),
  envelopes: orDamaged(envelopes),
  'packs of requests': mostly(
    orDamaged(jsonFile(samples.PACK).map((bytes) => gzipSync(bytes))),
    fc.constant(GZIP_BOMB),
  ),
  'names of packs': grammar(['01772373900000-900-0-0123456789ab/0-17-4000000000-12-345'], '0 9 99999999999 - / e a'),
  'locations of archives': grammar(
    ['s3://bucket/a/b/', '/var/annals', 'file:///var/a%20b'],
    's3: file: // / . .. : @ ? % ~ a',
  ),
  YAML: grammar(
    [
      'a: &x [1, 0x1F, "b", {c: ~}]\nd: *x\n---\n- <<: {a: 1}\n  e: |\n    text\n',
      '{"a": 1}\n{"b": [1e3]}',
      '%YAML 1.1\n---\na: !!str 010\n',
    ],
    `--- ... % &x *x <<: : - ? [ ] { } , " ' | > # !!binary a 1`,
  ),
  exports: exportFiles(),
  'audit logs': auditLogs(),
  'admission reviews': alteredJson(any(...samples.REVIEWS)),
} satisfies Record<string, fc.Arbitrary<Input>>;

export type ParserName = keyof typeof inputs;
