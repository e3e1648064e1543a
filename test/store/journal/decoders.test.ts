import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { frame } from '../../../src/store/journal/format/frame.ts';
import { decodeOutbox, encodeOutbox } from '../../../src/store/journal/format/outbox.ts';
import { packSegment, Segment } from '../../../src/store/journal/format/segment.ts';
import { decodeSummary, encodeSummary, mayHold } from '../../../src/store/journal/format/summary.ts';

const settings = { seed: 4, numRuns: 300 };
const span = { after: 0, through: 100, batch: 'lane-1' };

const bytes = fc.uint8Array({ maxLength: 200 }).map((array) => Buffer.from(array));
const json = fc.jsonValue({ maxDepth: 4 }).map((value) => Buffer.from(JSON.stringify(value)));
const path = fc.oneof(fc.constantFrom('test/a', 'test/b', 'pod/shop/web/web/one'), fc.string({ minLength: 1 }));
const write = fc.record({
  path,
  bytes: fc.option(bytes, { nil: undefined }),
  leased: fc.boolean(),
  fresh: fc.boolean(),
});
const writes = fc.uniqueArray(write, { selector: (one) => one.path, minLength: 1, maxLength: 5 });

const revisions = fc.array(writes, { minLength: 1, maxLength: 8 }).map((batches) => {
  const state = new Map();
  return batches.map((batch, index) => {
    const rev = index + 1;
    const changes = batch.map(({ path, bytes, leased }) => {
      const previous = state.get(path);
      state.set(path, bytes && { path, bytes, rev, createRev: previous?.createRev ?? rev, leased });
      return { path, record: state.get(path), previous };
    });
    return { rev, batch: `lane-${rev}`, own: true, time: new Date(rev).toISOString(), clock: rev, changes };
  });
});

/** Flips a bit, cuts the end off, or inserts bytes. */
const mutation = fc.tuple(fc.nat(2), fc.nat(), bytes).map(([kind, place, extra]) => (input: Buffer) => {
  const at = place % input.length;
  if (kind === 0) return Buffer.from(input.map((byte, index) => (index === at ? byte ^ (1 << (place % 8)) : byte)));
  return Buffer.concat([input.subarray(0, at), ...(kind === 1 ? [] : [extra, Buffer.of(7), input.subarray(at)])]);
});

describe('a segment', () => {
  test('gives back its revisions, whole or for some paths, and its index finds each path', () =>
    fc.assert(
      fc.asyncProperty(revisions, async (given) => {
        const { bytes, summary } = await packSegment(span, given);
        const segment = new Segment(bytes, summary);
        expect(await segment.revisions()).toEqual(given);
        const only = given.map((one) => ({ ...one, changes: one.changes.filter(({ path }) => path === 'test/b') }));
        expect(await segment.revisions((path) => path === 'test/b')).toEqual(only);
        for (const { path } of given.flatMap(({ changes }) => changes)) expect(mayHold([path])(summary)).toBe(true);
      }),
      settings,
    ));
});

describe('a summary', () => {
  test('comes back whole, and is refused after any alteration', () =>
    fc.assert(
      fc.asyncProperty(revisions, mutation, async (given, mutate) => {
        const { summary } = await packSegment(span, given);
        expect(decodeSummary(encodeSummary(summary))).toEqual(summary);
        expect(decodeSummary(mutate(encodeSummary(summary)))).toBeUndefined();
      }),
      settings,
    ));

  test('of nonsense is refused even with the right checksum', () =>
    fc.assert(
      fc.property(
        fc.oneof(
          bytes,
          json.map((text) => frame(text)),
        ),
        (body) => {
          const checksum = Buffer.alloc(4);
          checksum.writeUInt32BE(crc32(body));
          expect(decodeSummary(Buffer.concat([body, checksum]))).toBeUndefined();
        },
      ),
      settings,
    ));
});

describe('an outbox entry', () => {
  const head = { batch: 'lane-1', time: new Date(0).toISOString() };
  const decode = (value: Buffer) => decodeOutbox({ key: '/annals/~/outbox/lane/1', value, rev: 5 });
  const bulky = { path: 'test/bulky', bytes: Buffer.alloc(40_000, 'x'), leased: false, fresh: false };
  const batch = fc.tuple(writes, fc.boolean()).map(([some, compressed]) => (compressed ? [...some, bulky] : some));

  test('comes back whole, plain or compressed', () =>
    fc.assert(
      fc.asyncProperty(batch, async (given) => {
        const { writes, ...rest } = await decode(encodeOutbox(head, given));
        const asText = (some) => some.map((one) => ({ ...one, bytes: one.bytes?.toString('hex') }));
        expect({ ...rest, writes: asText(writes) }).toEqual({ rev: 5, head, writes: asText(given) });
      }),
      settings,
    ));
});
