import { createRequire } from 'node:module';
import fc from 'fast-check';
import protobuf from 'protobufjs';
import { expect, test } from 'vitest';
import { Wire } from '../../src/store/core/etcd/wire.ts';

// The oracle is etcd's protocol definition, as etcd3 ships it.
const proto = createRequire(import.meta.url).resolve('etcd3/proto/rpc.proto');
const root = new protobuf.Root().loadSync(proto, { keepCase: true });
const typeOf = (name: string) => root.lookupType(`etcdserverpb.${name}`);
const encode = (name: string, message) => Buffer.from(typeOf(name).encode(typeOf(name).fromObject(message)).finish());
const decode = (name: string, bytes) => typeOf(name).toObject(typeOf(name).decode(bytes), { longs: String });
const latin1 = (text: string) => Buffer.from(text, 'latin1');

const OFFSET = 7;
const wire = Object.assign(new Wire(), { offset: OFFSET });
const settings = { seed: 1, numRuns: 200 };

const bytes = fc.uint8Array({ minLength: 1, maxLength: 300 }).map((array) => Buffer.from(array));
const key = fc.oneof(
  fc.string({ minLength: 1 }),
  bytes.map((buffer) => buffer.toString('latin1')),
);
const rev = fc.integer({ min: OFFSET + 1, max: Number.MAX_SAFE_INTEGER });
const lease = fc.oneof(fc.bigInt(1n, 2n ** 63n - 1n), fc.bigInt(-(2n ** 63n), -1n)).map(String);
const kv = fc
  .record({ key, value: bytes, rev, createRev: rev, version: fc.nat(), lease: fc.option(lease, { nil: '' }) })
  .map((fields) => ({ ...fields }));

const header = (at: number) => ({ cluster_id: '18446744073709551615', revision: at - OFFSET, raft_term: 2 });
const rawKv = (from) => ({
  key: latin1(from.key),
  value: from.value,
  mod_revision: from.rev - OFFSET,
  create_revision: from.createRev - OFFSET,
  version: from.version,
  lease: from.lease || undefined,
});

test('a transaction is written as the protocol defines it', () => {
  const property = fc.property(key, key, bytes, rev, lease, (name, end, value, at, id) => {
    const request = wire.txnRequest({
      checks: [
        { key: name, is: 'rev', value: at },
        { key: name, is: 'version', value: at },
        { key: name, is: 'lease', value: id },
        { key: name, is: 'present' },
      ],
      success: [
        { put: name, value, lease: id, previous: true },
        { delete: name, end, previous: true },
      ],
      failure: [{ get: name, end, rev: at, limit: 3, keysOnly: true, countOnly: true }],
    });
    const [one, range, revision] = [{ key: latin1(name) }, { range_end: latin1(end) }, String(at - OFFSET)];
    expect(decode('TxnRequest', request)).toEqual({
      compare: [
        { ...one, target: 2, mod_revision: revision },
        { ...one, version: String(at) },
        { ...one, target: 4, lease: id },
        { ...one, result: 1, version: '0' },
      ],
      success: [
        { request_put: { ...one, value, lease: id, prev_kv: true } },
        { request_delete_range: { ...one, ...range, prev_kv: true } },
      ],
      failure: [{ request_range: { ...one, ...range, revision, limit: '3', keys_only: true, count_only: true } }],
    });
  });
  fc.assert(property, settings);
});

test('the responses to a transaction and to a watch are read as the protocol defines them', () => {
  const property = fc.property(kv, kv, rev, (first, second, at) => {
    const responses = [
      { response_range: { header: header(at), kvs: [first, second].map(rawKv), more: true, count: 9 } },
      { response_put: { header: header(at) } },
      { response_put: { header: header(at), prev_kv: rawKv(first) } },
      { response_delete_range: { header: header(at), deleted: 2, prev_kvs: [second, first].map(rawKv) } },
      { response_delete_range: {} },
    ];
    expect(wire.txnResponse(encode('TxnResponse', { header: header(at), succeeded: true, responses }))).toMatchObject({
      succeeded: true,
      rev: at,
      results: [
        { kvs: [first, second], more: true, count: 9 },
        { kvs: [] },
        { kvs: [first] },
        { kvs: [second] },
        { kvs: [] },
      ],
    });
    const events = [{ kv: rawKv(first) }, { type: 1, kv: rawKv(second), prev_kv: rawKv(first) }];
    expect(
      wire.watchResponse(encode('WatchResponse', { header: header(at), watch_id: 2, fragment: true, events })),
    ).toEqual({
      rev: at,
      id: 2,
      created: false,
      fragment: true,
      events: [
        { deleted: false, kv: first },
        { deleted: true, kv: second, previous: first },
      ],
    });
    const ended = { header: header(at), canceled: true, cancel_reason: 'why', compact_revision: at - OFFSET };
    expect(wire.watchResponse(encode('WatchResponse', ended))).toMatchObject({ cancelled: 'why', compactRev: at });
  });
  fc.assert(property, settings);
});
