import { gzipSync } from 'node:zlib';
import { frame } from '../../src/store/journal/format/frame.ts';
import { BOMB, EXPORT_LINES, filterOf, GZIP_BOMB, type ParserName, segmentOf, summaryOf } from './inputs.ts';
import * as samples from './samples.ts';
import type { Input } from './serve.ts';
import { tableFile, zstdBomb } from './tables.ts';

const json = (value: unknown): Buffer => Buffer.from(JSON.stringify(value));
const segment = (at: number, cell: unknown): Buffer =>
  segmentOf(JSON.stringify((samples.SEGMENT_ROW as unknown[]).with(at, cell)));
const outboxEntry = (head: object, path: unknown): Buffer =>
  Buffer.concat([Buffer.of(0), frame(json([{ batch: 'a-1', time: '', ...head }, [[path, -1, 0, 0]]]))]);

const [EVENT] = samples.AUDIT_EVENTS;
/** Neither `String` nor `Number` can convert this. */
const INCONVERTIBLE = { toString: 1 };
const DEEP = '['.repeat(50_000) + ']'.repeat(50_000);
/** Spread like an object, this gives a field for each character. */
const LONG = 'a'.repeat(100_000);
const scaled = { ...samples.REVIEWS[1], object: { spec: { replicas: INCONVERTIBLE } } };
const deepReview = JSON.stringify({ ...samples.REVIEWS[0], object: 0, oldObject: 0 }).replaceAll(':0', `:${DEEP}`);

const { ROWS, REVISIONS, REQUESTS } = samples;
const mirrored = (value: string): Buffer => Buffer.from(`{"annals":{"actor":"a","owner":"mirror"},"value":${value}}`);
const withPassword = (fields: string): Buffer =>
  mirrored(`{"apiVersion":"v1","metadata":{"name":"a"},"data":{"password":"hunter2"},${fields}}`);
const EMPTY_OBJECTS = `[${'{},'.repeat(2 ** 17)}{}]`;
const { encrypted } = samples.ENVELOPES[2]!;
/** A footer that is nothing but lists within lists, each of 30 million items. */
const LISTS = Buffer.from(`000000000019${'f98087a70e'.repeat(8)}2900000050415231`, 'hex');

/** Inputs that have hung a parser, filled its memory, crashed it or got past it, and what each must give. */
export const FOUND: [ParserName, what: string, outcome: 'value' | 'refusal', Input][] = [
  ['custom columns', 'many commas', 'refusal', `A:${','.repeat(2 ** 19)}`],
  ['custom columns', 'a filter of spaces that never ends', 'refusal', `A:.a[?(@.b==${' '.repeat(4000)}c`],
  ['printer columns', 'a long path', 'value', '..-1'.repeat(2 ** 17)],
  ['segments', 'a revision that is text', 'refusal', segment(0, '5')],
  ['segments', 'a gap without paths', 'refusal', segment(6, [{}])],
  ['segments', 'values that unpack without end', 'refusal', segmentOf(JSON.stringify(samples.SEGMENT_ROW), BOMB)],
  ['summaries', 'a size that is not a number', 'value', summaryOf(frame(json({ ...samples.SUMMARY, bytes: true })))],
  ['outbox entries', 'a path that is a number', 'refusal', outboxEntry({}, 1)],
  ['outbox entries', 'a gap without paths', 'refusal', outboxEntry({ gaps: [{}] }, 'test/a')],
  ['outbox entries', 'one that unpacks without end', 'refusal', Buffer.concat([Buffer.of(1), BOMB])],
  ['names of commits', 'a number that is rounded', 'refusal', '9999999999999999.json'],
  ['names of commits', 'one in a folder', 'refusal', 'copy/commits/0000000000000007.json'],
  ['commits', 'one without its end', 'refusal', json({ ...samples.COMMIT, through: undefined })],
  ['manifests', 'text that is not JSON', 'refusal', Buffer.from('{}{')],
  ['manifests', 'one without its files', 'refusal', json({ ...samples.MANIFEST, files: null })],
  ['lists of change files', 'a list of lists', 'refusal', json([[]])],
  ['lists of tables', 'a table without a filter', 'refusal', json([{ ...samples.ROW_TABLE, filter: 'a' }])],
  ['lists of requests', 'a revision that is an object', 'refusal', json([{ ...samples.REQUEST_FILE, stored: {} }])],
  ['key filters', 'one of no blocks', 'value', filterOf('{"name":"a.parquet","start":0,"blocks":0}')],
  ['tables of rows', 'a sound one', 'value', tableFile(ROWS)],
  ['tables of rows', 'a footer of endless lists', 'refusal', LISTS],
  ['tables of rows', 'a page that unpacks to 600 MiB', 'refusal', tableFile(ROWS, { page: zstdBomb })],
  ['tables of rows', 'groups that are no list', 'refusal', tableFile(ROWS, { groups: () => '{}' })],
  ['tables of rows', 'a row without a key', 'refusal', tableFile(ROWS, { cell: ['key', null] })],
  ['tables of rows', 'a version without a value', 'refusal', tableFile(ROWS, { cell: ['value', null] })],
  ['tables of rows', 'a stored cell of one byte', 'refusal', tableFile(ROWS, { cell: ['stored', Buffer.of(1)] })],
  ['tables of revisions', 'a clock past all dates', 'refusal', tableFile(REVISIONS, { cell: ['clock', 2n ** 53n] })],
  ['tables of revisions', 'a gap without paths', 'refusal', tableFile(REVISIONS, { cell: ['gaps', '[{}]'] })],
  ['tables of requests', 'groups that are not JSON', 'refusal', tableFile(REQUESTS, { cell: ['groups', '['] })],
  [
    'stored cells',
    'ciphertext that is a length',
    'refusal',
    frame(json({ annals: {}, encrypted: { ...encrypted, data: { length: 1e9 } } })),
  ],
  ['stored cells', 'facts that are deeply nested', 'value', frame(Buffer.from(`{"annals":{"actor":${DEEP}}}`))],
  ['stored cells', 'chunks that hold a text', 'refusal', frame(json({ annals: {}, chunks: {} }), json(LONG))],
  ['envelopes', 'a text as the blanked fields', 'value', json({ annals: {}, value: {}, concealed: { blanked: LONG } })],
  ['envelopes', 'a text beside blanked fields', 'value', json({ annals: {}, value: LONG, concealed: { blanked: {} } })],
  ['envelopes', 'a text as the evidence', 'value', json({ annals: { evidence: LONG }, value: 1 })],
  ['envelopes', 'a time that is an object', 'value', json({ annals: { time: INCONVERTIBLE }, value: 1 })],
  ['envelopes', 'facts with a large integer', 'value', Buffer.from('{"annals":{"ttl":9007199254740993},"value":1}')],
  ['envelopes', 'a kind that is a large integer', 'value', withPassword('"kind":9007199254740993')],
  ['envelopes', 'a deeply nested object', 'value', withPassword(`"kind":"ConfigMap","spec":${DEEP}`)],
  ['envelopes', 'deeply nested JSON without an envelope', 'value', Buffer.from(DEEP)],
  ['packs of requests', 'one that unpacks without end', 'refusal', GZIP_BOMB],
  ['packs of requests', 'a user that is not listed', 'refusal', gzipSync(json([[], samples.PACK[1]]))],
  ['names of packs', 'one without numbers', 'value', 'notes'],
  ['tables of rows', 'many empty groups', 'refusal', tableFile(ROWS, { groups: () => EMPTY_OBJECTS })],
  ['lists of change files', 'many empty files', 'refusal', Buffer.from(EMPTY_OBJECTS)],
  ['locations of archives', 'many slashes', 'refusal', `s3://bucket${'/'.repeat(2 ** 19)}a`],
  ['YAML', 'a long line of dashes', 'refusal', `{"a": 1}\n${'-'.repeat(2 ** 19)}`],
  ['exports', 'a deeply nested line', 'refusal', Buffer.from(`${EXPORT_LINES[0]}\n${DEEP}\n`)],
  ['audit logs', 'a code that is an object', 'value', json({ ...EVENT, responseStatus: { code: INCONVERTIBLE } })],
  ['audit logs', 'an address that is an object', 'value', json({ ...EVENT, requestURI: INCONVERTIBLE })],
  ['audit logs', 'an agent that is an object', 'value', json({ ...EVENT, userAgent: INCONVERTIBLE })],
  ['audit logs', 'the earliest date', 'value', json({ ...samples.GKE_ENTRY, timestamp: '-271821-04-20T00:00:00Z' })],
  ['admission reviews', 'replicas that are an object', 'value', JSON.stringify(scaled)],
  ['admission reviews', 'deeply nested objects', 'value', deepReview],
];
