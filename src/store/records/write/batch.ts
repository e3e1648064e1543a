import type { Codec } from '../../core/codec/codec.ts';
import { chunkRefOf, setTime } from '../../core/codec/envelope.ts';
import { type Check, type RangeResult, jsonBytes, type Op, REQUEST_BYTES } from '../../core/etcd/types.ts';
import type { Layout } from '../../core/layout.ts';
import { encodeOutbox, outboxKey, type OutboxWrite } from '../../journal/format/outbox.ts';
import type { Head, RecordChange, Revision } from '../../journal/format/revision.ts';
import type { Proposal } from './proposal.ts';

/** etcd allows 128 checks and 128 writes. The lane takes one of each, and head, outbox and gap take a write each. */
const MOST_CHECKS = 127;
const MOST_WRITES = 124;

/** The room that a write takes in etcd. It is stored twice, in pages that are half full. Chunks are stored once. */
function spaceFor(key: string, value: Buffer | undefined): number {
  return 4 * (key.length + (value?.length ?? 0)) + (value ? (chunkRefOf(value)?.bytes ?? 0) : 0);
}

/** Proposals that go out as one transaction. None reads or writes a key that another writes. */
export class Batch<Member extends { proposal: Proposal; size: number }> {
  readonly members: Member[] = [];
  /** The checks by key. Members that check the same thing, such as a fence, share the check. */
  readonly checks = new Map<string, Check[]>();
  readonly written = new Set<string>();
  readonly ttls = new Set<number>();
  /** Roughly what its records add to etcd, large values included. */
  recordBytes = 0;
  #checkCount = 0;
  #bytes = 0;
  /** The head as it was last sent. A batch of only bookkeeping has none. */
  #head: Head | undefined;

  /** Whether the member fits in. The first member always does, and etcd then decides whether it is too large. */
  hasRoom({ proposal, size }: Member): boolean {
    if (this.members.length === 0) return true;
    if (this.#bytes + size > REQUEST_BYTES || this.written.size + proposal.writes.length > MOST_WRITES) return false;
    return this.#checkCount + proposal.checks.filter((check) => !this.#has(check)).length <= MOST_CHECKS;
  }

  /** Checks see the state before the transaction, so two members that touch one key could both pass and both commit. */
  clashes({ proposal: { checks, writes } }: Member): boolean {
    return (
      writes.some(({ key }) => this.written.has(key) || this.checks.has(key)) ||
      checks.some(({ key }) => this.written.has(key))
    );
  }

  add(member: Member): void {
    this.members.push(member);
    this.#bytes += member.size;
    for (const { key, path, value, ttl } of member.proposal.writes) {
      this.written.add(key);
      if (path !== undefined) this.recordBytes += spaceFor(key, value);
      if (ttl) this.ttls.add(ttl);
    }
    for (const check of member.proposal.checks) {
      if (this.#has(check)) continue;
      this.checks.set(check.key, [...(this.checks.get(check.key) ?? []), check]);
      this.#checkCount++;
    }
  }

  /** The members' writes in order. If any changes a record or records a gap, head and the outbox entry follow. */
  ops(layout: Layout, batch: string, time: string, leases?: ReadonlyMap<number, string>): Op[] {
    const ops: Op[] = [];
    const journalled: OutboxWrite[] = [];
    const head: Head = { batch, time };
    for (const { proposal } of this.members) {
      if (proposal.gaps.length > 0) head.gaps = [...(head.gaps ?? []), ...proposal.gaps];
      for (const write of proposal.writes) {
        const { key, path, value, ttl, stamp, fresh = false } = write;
        const lease = ttl ? leases?.get(ttl) : write.lease;
        // The previous version tells when the record was created, and lets a keeper in this process seal without a
        // watch.
        const previous = path !== undefined && !fresh;
        ops.push(value ? { put: key, value, lease, previous } : { delete: key, previous });
        if (path === undefined) continue;
        if (value) setTime(value, time);
        else (head.deletes ??= {})[path] = stamp ?? {};
        journalled.push({ path, bytes: value, leased: Boolean(lease), fresh });
      }
    }
    if (head.gaps) ops.push({ put: layout.gap, value: Buffer.from(batch) });
    if (head.gaps ?? journalled.length > 0) {
      this.#head = head;
      ops.push({ put: layout.head, value: jsonBytes(head) });
      ops.push({ put: outboxKey(layout, batch), value: encodeOutbox(head, journalled) });
    }
    return ops;
  }

  /** What a watch would say of this batch, given etcd's reply to {@link ops}. Undefined for mere bookkeeping. */
  asRevision(codec: Codec, rev: number, results: readonly RangeResult[]): Revision | undefined {
    if (!this.#head) return undefined;
    const changes: RecordChange[] = [];
    let index = 0;
    for (const { proposal } of this.members) {
      for (const { path, value, lease, ttl, stamp } of proposal.writes) {
        const replaced = results[index++]!.kvs[0];
        if (path === undefined) continue;
        const previous = replaced && codec.stored(replaced);
        const record = value && {
          path,
          bytes: value,
          rev,
          createRev: previous?.createRev ?? rev,
          leased: Boolean(ttl ?? lease),
        };
        changes.push({ path, record, previous, stamp });
      }
    }
    const { batch, time, gaps } = this.#head;
    return { rev, batch, own: true, time, clock: Date.parse(time), changes, gaps };
  }

  #has(check: Check): boolean {
    return this.checks.get(check.key)?.some(({ is, value }) => is === check.is && value === check.value) ?? false;
  }
}
