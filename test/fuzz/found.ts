import { frame } from '../../src/store/journal/format/frame.ts';
import { BOMB, EXPORT_LINES, type ParserName, segmentOf, summaryOf } from './inputs.ts';
import * as samples from './samples.ts';
import type { Input } from './serve.ts';

const json = (value: unknown): Buffer => Buffer.from(JSON.stringify(value));
const segment = (at: number, cell: unknown): Buffer =>
  segmentOf(JSON.stringify((samples.SEGMENT_ROW as unknown[]).with(at, cell)));
const outboxEntry = (head: object, path: unknown): Buffer =>
  Buffer.concat([Buffer.of(0), frame(json([{ batch: 'a-1', time: '', ...head }, [[path, -1, 0, 0]]]))]);

const [EVENT] = samples.AUDIT_EVENTS;
/** Neither `String` nor `Number` can convert this. */
const INCONVERTIBLE = { toString: 1 };
const DEEP = '['.repeat(50_000) + ']'.repeat(50_000);
const scaled = { ...samples.REVIEWS[1], object: { spec: { replicas: INCONVERTIBLE } } };
const deepReview = JSON.stringify({ ...samples.REVIEWS[0], object: 0, oldObject: 0 }).replaceAll(':0', `:${DEEP}`);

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
  ['exports', 'a deeply nested line', 'refusal', Buffer.from(`${EXPORT_LINES[0]}\n${DEEP}\n`)],
  ['audit logs', 'a code that is an object', 'value', json({ ...EVENT, responseStatus: { code: INCONVERTIBLE } })],
  ['audit logs', 'an address that is an object', 'value', json({ ...EVENT, requestURI: INCONVERTIBLE })],
  ['audit logs', 'an agent that is an object', 'value', json({ ...EVENT, userAgent: INCONVERTIBLE })],
  ['audit logs', 'the earliest date', 'value', json({ ...samples.GKE_ENTRY, timestamp: '-271821-04-20T00:00:00Z' })],
  ['admission reviews', 'replicas that are an object', 'value', JSON.stringify(scaled)],
  ['admission reviews', 'deeply nested objects', 'value', deepReview],
];
