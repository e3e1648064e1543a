import protobuf, { type Reader, type Writer } from 'protobufjs/minimal.js';
import type { Check, Get, Kv, Op, RangeResult, Txn, TxnReply } from './types.ts';

/** One change that a watch reports. */
export interface KvEvent {
  deleted: boolean;
  kv: Kv;
  previous: Kv | undefined;
}

/** One message of a watch's stream. */
export interface WatchResponse {
  rev: number;
  id: number;
  created: boolean;
  /** Why etcd cancelled the watch, if it did. */
  cancelled: string | undefined;
  compactRev: number | undefined;
  /** More of the same response follows. */
  fragment: boolean;
  events: KvEvent[];
}

const NOTHING: RangeResult = { kvs: [], more: false, count: 0 };
const NO_BYTES = Buffer.alloc(0);
const GREATER = 1;
const [BY_REVISION, BY_LEASE] = [2, 4];

/** The tag of a field that holds a number, and of one that holds bytes or a message. */
const number = (field: number): number => field << 3;
const bytes = (field: number): number => (field << 3) | 2;

export function keyBytes(key: string): Buffer {
  return Buffer.from(key, 'latin1');
}

function writeKey(out: Writer, field: number, key: string): void {
  out.uint32(bytes(field));
  // ASCII is the same in UTF-8, and needs no buffer of its own.
  if (Buffer.byteLength(key) === key.length) out.string(key);
  else out.bytes(keyBytes(key));
}

/** Reads the length of a nested message, and gives where that ends. */
function endOf(input: Reader): number {
  return input.uint32() + input.pos;
}

function readNumber(input: Reader): number {
  const { low, high } = input.int64();
  return high * 2 ** 32 + (low >>> 0);
}

/**
 * Writes and reads the few messages that carry records, by the field numbers of etcd's rpc.proto. With etcd3's own
 * serializers, gets take 22% longer and writes 17%. Every revision outside this class is etcd's plus `offset`.
 */
export class Wire {
  offset = 0;

  /** Converts a revision to etcd's. etcd reads 0 as "now", so anything before its first revision is asked for as 1. */
  rawRevision(rev: number): number {
    return Math.max(1, rev - this.offset);
  }

  rangeRequest(op: Get): Uint8Array {
    return this.#writeGet(protobuf.Writer.create(), op).finish();
  }

  txnRequest({ checks = [], success, failure = [] }: Txn): Uint8Array {
    const out = protobuf.Writer.create();
    for (const check of checks) this.#writeCheck(out.uint32(bytes(1)).fork(), check).ldelim();
    for (const op of success) this.#writeOp(out.uint32(bytes(2)).fork(), op).ldelim();
    for (const op of failure) this.#writeOp(out.uint32(bytes(3)).fork(), op).ldelim();
    return out.finish();
  }

  rangeResponse(message: Buffer): RangeResult & { rev: number } {
    return this.#readRange(protobuf.Reader.create(message), message.length);
  }

  txnResponse(message: Buffer): TxnReply {
    const input = protobuf.Reader.create(message);
    const reply: TxnReply = { succeeded: false, rev: 0, results: [] };
    while (input.pos < message.length) {
      const tag = input.uint32();
      if (tag === bytes(1)) reply.rev = this.#readHeader(input);
      else if (tag === number(2)) reply.succeeded = input.bool();
      else if (tag === bytes(3)) reply.results.push(this.#readResult(input));
      else input.skipType(tag & 7);
    }
    return reply;
  }

  watchResponse(message: Buffer): WatchResponse {
    const input = protobuf.Reader.create(message);
    const response: WatchResponse = {
      rev: 0,
      id: 0,
      created: false,
      cancelled: undefined,
      compactRev: undefined,
      fragment: false,
      events: [],
    };
    while (input.pos < message.length) {
      const tag = input.uint32();
      if (tag === bytes(1)) response.rev = this.#readHeader(input);
      else if (tag === number(2)) response.id = readNumber(input);
      else if (tag === number(3)) response.created = input.bool();
      else if (tag === number(4)) response.cancelled = input.bool() ? '' : undefined;
      else if (tag === number(5)) response.compactRev = readNumber(input) + this.offset;
      else if (tag === bytes(6)) response.cancelled = input.string();
      else if (tag === number(7)) response.fragment = input.bool();
      else if (tag === bytes(11)) response.events.push(this.#readEvent(input));
      else input.skipType(tag & 7);
    }
    return response;
  }

  #writeOp(out: Writer, op: Op): Writer {
    if ('get' in op) return this.#writeGet(out.uint32(bytes(1)).fork(), op).ldelim();
    if ('put' in op) {
      writeKey(out.uint32(bytes(2)).fork(), 1, op.put);
      out.uint32(bytes(2)).bytes(op.value);
      if (op.lease) out.uint32(number(3)).int64(op.lease);
      if (op.previous) out.uint32(number(4)).bool(true);
    } else {
      writeKey(out.uint32(bytes(3)).fork(), 1, op.delete);
      if (op.end) writeKey(out, 2, op.end);
      if (op.previous) out.uint32(number(3)).bool(true);
    }
    return out.ldelim();
  }

  #writeGet(out: Writer, op: Get): Writer {
    writeKey(out, 1, op.get);
    if (op.end) writeKey(out, 2, op.end);
    if (op.limit) out.uint32(number(3)).int64(op.limit);
    if (op.rev !== undefined) out.uint32(number(4)).int64(this.rawRevision(op.rev));
    if (op.keysOnly) out.uint32(number(8)).bool(true);
    if (op.countOnly) out.uint32(number(9)).bool(true);
    return out;
  }

  #writeCheck(out: Writer, check: Check): Writer {
    writeKey(out, 3, check.key);
    switch (check.is) {
      case 'rev':
        out.uint32(number(2)).uint32(BY_REVISION);
        return out.uint32(number(6)).int64(check.value && this.rawRevision(check.value));
      case 'lease':
        return out.uint32(number(2)).uint32(BY_LEASE).uint32(number(8)).int64(check.value);
      case 'version':
        return out.uint32(number(4)).int64(check.value);
      case 'present':
        return out.uint32(number(1)).uint32(GREATER).uint32(number(4)).int64(0);
    }
  }

  /** Gives the header's revision. */
  #readHeader(input: Reader): number {
    let rev = 0;
    for (const end = endOf(input); input.pos < end;) {
      const tag = input.uint32();
      if (tag === number(3)) rev = readNumber(input);
      else input.skipType(tag & 7);
    }
    return rev + this.offset;
  }

  #readRange(input: Reader, end: number): RangeResult & { rev: number } {
    const found = { kvs: [] as Kv[], more: false, count: 0, rev: 0 };
    while (input.pos < end) {
      const tag = input.uint32();
      if (tag === bytes(1)) found.rev = this.#readHeader(input);
      else if (tag === bytes(2)) found.kvs.push(this.#readKv(input));
      else if (tag === number(3)) found.more = input.bool();
      else if (tag === number(4)) found.count = readNumber(input);
      else input.skipType(tag & 7);
    }
    return found;
  }

  /** The response to one operation of a transaction: a range, a put or a delete. */
  #readResult(input: Reader): RangeResult {
    const end = endOf(input);
    const kind = input.uint32();
    if (kind === bytes(1)) return this.#readRange(input, endOf(input));
    const previous = kind === bytes(2) ? bytes(2) : bytes(3);
    let found = NOTHING;
    for (endOf(input); input.pos < end;) {
      const tag = input.uint32();
      if (tag === previous && found === NOTHING) found = { kvs: [this.#readKv(input)], more: false, count: 1 };
      else input.skipType(tag & 7);
    }
    return found;
  }

  #readEvent(input: Reader): KvEvent {
    let [deleted, kv, previous]: [boolean, Kv?, Kv?] = [false];
    for (const end = endOf(input); input.pos < end;) {
      const tag = input.uint32();
      if (tag === number(1)) deleted = input.bool();
      else if (tag === bytes(2)) kv = this.#readKv(input);
      else if (tag === bytes(3)) previous = this.#readKv(input);
      else input.skipType(tag & 7);
    }
    return { deleted, kv: kv!, previous };
  }

  #readKv(input: Reader): Kv {
    const { offset } = this;
    const kv: Kv = { key: '', value: NO_BYTES, rev: offset, createRev: offset, version: 0, lease: '' };
    for (const end = endOf(input); input.pos < end;) {
      const tag = input.uint32();
      if (tag === bytes(1)) {
        const last = endOf(input);
        kv.key = (input.buf as Buffer).toString('latin1', input.pos, (input.pos = last));
      } else if (tag === number(2)) kv.createRev += readNumber(input);
      else if (tag === number(3)) kv.rev += readNumber(input);
      else if (tag === number(4)) kv.version = readNumber(input);
      else if (tag === bytes(5)) kv.value = input.bytes() as Buffer;
      else if (tag === number(6)) kv.lease = readLease(input);
      else input.skipType(tag & 7);
    }
    return kv;
  }
}

/** A lease's id needs all 64 bits, so it is kept as decimal text. */
function readLease(input: Reader): string {
  const { low, high } = input.int64();
  return ((BigInt(high) << 32n) | BigInt(low >>> 0)).toString();
}
