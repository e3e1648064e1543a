import { AnnalsError } from '../../../errors/index.ts';
import { type Meta, parseEnvelope, type StoredRecord } from '../../core/codec/envelope.ts';
import type { Etcd } from '../../core/etcd/client.ts';
import { grantLease, renewLease } from '../../core/etcd/leases.ts';
import { type Check, jsonBytes, type Op } from '../../core/etcd/types.ts';
import { limits } from '../../core/limits.ts';
import type { JournalView } from '../../journal/read/journal-store.ts';
import type { JournalEdit, JournalEditor } from '../../journal/seal/editor.ts';

const [MOST_OPS, MOST_BYTES] = [120, 1_000_000];
/** The shortest lease in seconds, which leaves an import the time to renew it between two writes. */
const SHORTEST_LEASE = 10;
const RENEW_MS = 5000;
/** The TTL in seconds for a record that got its lease from outside Annals, and so states no TTL. */
const UNKNOWN_TTL = 60;

/** Writes keys straight into etcd, in batches, for as long as the import's claim holds. */
export class Loader {
  readonly #etcd: Etcd;
  readonly #claim: Check;
  /** The operations by key, because a transaction may name each key only once. */
  readonly #waiting = new Map<string, Op>();
  #bytes = 0;
  /** The leases, by their length in seconds. */
  readonly #leases = new Map<number, { id: string; renewed: number }>();

  constructor(etcd: Etcd, claim: Check) {
    this.#etcd = etcd;
    this.#claim = claim;
  }

  async put(key: string, value: Buffer, ttl?: number): Promise<void> {
    const lease = ttl === undefined ? undefined : await this.#leaseFor(ttl);
    await this.#add(key, { put: key, value, lease }, key.length + value.length);
  }

  delete(key: string): Promise<void> {
    return this.#add(key, { delete: key }, key.length);
  }

  /** Sends what waits. It also renews the leases, since the journal would miss a record that expired mid-import. */
  async flush(): Promise<void> {
    const success = [...this.#waiting.values()];
    this.#waiting.clear();
    this.#bytes = 0;
    for (const [seconds, lease] of this.#leases) {
      if (performance.now() - lease.renewed < (seconds * 1000) / 4) continue;
      lease.renewed = performance.now();
      if (await renewLease(this.#etcd, lease.id, RENEW_MS)) continue;
      throw new AnnalsError('TIMEOUT', 'The import stalled for so long that records have expired. Run it again.');
    }
    if (!(await this.#etcd.txn({ checks: [this.#claim], success })).succeeded) throw takenOver();
  }

  async #add(key: string, op: Op, bytes: number): Promise<void> {
    if (this.#waiting.size === MOST_OPS || this.#bytes + bytes > MOST_BYTES) await this.flush();
    this.#waiting.set(key, op);
    this.#bytes += bytes;
  }

  /** TTLs are rounded up by at most a twentieth, so that few leases serve all. */
  async #leaseFor(ttl: number): Promise<string> {
    const step = 2 ** Math.max(0, Math.floor(Math.log2(ttl / 20)));
    const seconds = Math.max(SHORTEST_LEASE, Math.ceil(ttl / step) * step);
    if (!this.#leases.has(seconds)) {
      this.#leases.set(seconds, { renewed: performance.now(), id: await grantLease(this.#etcd, seconds) });
    }
    return this.#leases.get(seconds)!.id;
  }
}

export function takenOver(): AnnalsError {
  return new AnnalsError('CONFLICT', 'Another import into this prefix has taken over. Let that one finish.');
}

/** A record's bytes and TTL. The bytes gain the record's own revisions, since etcd will give it new ones. */
export function imported({ bytes, rev, createRev, leased }: StoredRecord): [bytes: Buffer, ttl: number | undefined] {
  const envelope = parseEnvelope(bytes) ?? { annals: {} as Meta, unreadable: bytes.toString('base64') };
  const { ttl } = envelope.annals;
  const seconds = typeof ttl === 'number' && ttl > 0 ? Math.min(ttl, limits.ttl) : UNKNOWN_TTL;
  const annals = { ...envelope.annals, imported: { rev, createRev } };
  return [jsonBytes({ ...envelope, annals }), leased ? seconds : undefined];
}

/** Edits the journal under a claim. After a lost reply the edit is planned again, and must not add its segments twice. */
export function editOnce(
  editor: JournalEditor,
  edit: JournalEdit,
  claim: Check,
  known?: JournalView,
): Promise<JournalView> {
  const isStored = ({ index }: JournalView): boolean => edit.add?.some(({ summary }) => index.has(summary)) ?? false;
  return editor.edit((view) => (isStored(view) ? {} : edit), claim, known);
}
