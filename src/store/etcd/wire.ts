import type { Check, Found, Get, Kv, Op, Reply, Txn } from './types.ts';

/** etcd's messages as etcd3's protocol definitions decode them: 64-bit numbers are strings. */
export interface RawKv {
  key: Buffer;
  value: Buffer;
  mod_revision: string;
  create_revision: string;
  version: string;
  lease: string;
}

export interface RawHeader {
  header: { revision: string };
}

export interface RawRange extends RawHeader {
  kvs: RawKv[];
  more: boolean;
  count: string;
}

export interface RawTxn extends RawHeader {
  succeeded: boolean;
  responses: {
    response_range?: RawRange;
    response_put?: { prev_kv: RawKv | null };
    response_delete_range?: { prev_kvs: RawKv[] };
  }[];
}

const NOTHING: Found = { kvs: [], more: false, count: 0 };

export function keyBytes(key: string): Buffer {
  return Buffer.from(key, 'latin1');
}

/** Translates to and from etcd's messages. Every revision outside this class is etcd's plus `offset`. */
export class Wire {
  offset = 0;

  revision(raw: string): number {
    return Number(raw) + this.offset;
  }

  /** etcd reads revision 0 as "now", so one from before this etcd's first is asked for as its first. */
  rawRevision(rev: number): number {
    return Math.max(1, rev - this.offset);
  }

  kv(raw: RawKv): Kv {
    return {
      key: raw.key.toString('latin1'),
      value: raw.value,
      rev: this.revision(raw.mod_revision),
      createRev: this.revision(raw.create_revision),
      version: Number(raw.version),
      lease: raw.lease === '0' ? '' : raw.lease,
    };
  }

  found(raw: RawRange): Found {
    return { kvs: raw.kvs.map((kv) => this.kv(kv)), more: raw.more, count: Number(raw.count) };
  }

  reply(raw: RawTxn): Reply {
    const results = raw.responses.map(
      ({ response_range: range, response_put: put, response_delete_range: removal }) => {
        if (range) return this.found(range);
        const previous = put?.prev_kv ?? removal?.prev_kvs[0];
        return previous ? { kvs: [this.kv(previous)], more: false, count: 1 } : NOTHING;
      },
    );
    return { succeeded: raw.succeeded, rev: this.revision(raw.header.revision), results };
  }

  range(op: Get): object {
    return {
      key: keyBytes(op.get),
      range_end: op.end && keyBytes(op.end),
      revision: op.rev === undefined ? undefined : this.rawRevision(op.rev),
      limit: op.limit,
      keys_only: op.keysOnly,
      count_only: op.countOnly,
    };
  }

  txn({ checks = [], success, failure = [] }: Txn): object {
    return {
      compare: checks.map((check) => this.#compare(check)),
      success: success.map((op) => this.#op(op)),
      failure: failure.map((op) => this.#op(op)),
    };
  }

  #op(op: Op): object {
    if ('get' in op) return { request_range: this.range(op) };
    if ('put' in op) {
      const lease = op.lease || undefined;
      return { request_put: { key: keyBytes(op.put), value: op.value, lease, prev_kv: op.previous } };
    }
    return {
      request_delete_range: { key: keyBytes(op.delete), range_end: op.end && keyBytes(op.end), prev_kv: op.previous },
    };
  }

  #compare(check: Check): object {
    const key = keyBytes(check.key);
    switch (check.is) {
      case 'rev':
        return { key, target: 'Mod', mod_revision: check.value && this.rawRevision(check.value) };
      case 'version':
        return { key, version: check.value };
      case 'lease':
        return { key, target: 'Lease', lease: check.value };
      case 'present':
        return { key, result: 'Greater', version: 0 };
    }
  }
}
