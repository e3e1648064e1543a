import { backoff, onAbort, pause } from '../../../async/index.ts';
import { AnnalsError, hasCode } from '../../../errors/index.ts';
import { closed } from '../../core/errors.ts';
import { isFault, isTransientFault } from '../../core/etcd/errors.ts';
import { holds, type RangeResult } from '../../core/etcd/types.ts';
import { KEEPER } from '../../core/layout.ts';
import type { JournalParts } from '../../journal/seal/parts.ts';
import { Batch } from './batch.ts';
import { Brake } from './brake.ts';
import { Lane, outcomeUnknown } from './lane.ts';
import { type CommitOutcome, type Proposal, sizeOf } from './proposal.ts';
import { SharedLeases } from './shared-leases.ts';

type Needs = Pick<
  JournalParts,
  'settings' | 'etcd' | 'layout' | 'codec' | 'clock' | 'gauge' | 'meter' | 'closing' | 'ownCommits'
>;

const LANES = 2;
const MOST_WAITING = 250_000;
const MOST_WAITING_BYTES = 2 ** 30;
/** How many blocked proposals are skipped in the search for one that can be sent. */
const LOOKAHEAD = 256;

interface QueuedProposal {
  proposal: Proposal;
  size: number;
  /** The proposal is sent by itself, to learn whose write made etcd refuse a batch. */
  alone: boolean;
  sent: boolean;
  /** Set while the proposal has been sent and has had no answer. Its deadline then counts from this time. */
  unansweredSince: number | undefined;
  done: boolean;
  finish: (outcome: CommitOutcome | undefined, error?: unknown) => void;
}

/** Group commit: proposals that wait together go out as one transaction. A lone one is sent at once. */
export class Committer {
  readonly #parts: Needs;
  readonly #leases: SharedLeases;
  readonly #brake: Brake;
  readonly #idle: Lane[];
  readonly #inFlight = new Map<Lane, Batch<QueuedProposal>>();
  #queue: QueuedProposal[] = [];
  #waitingBytes = 0;
  #scheduled = false;
  #watchdog: NodeJS.Timeout | undefined;
  #lastAnswer = 0;
  #lastError: unknown;
  #failures = 0;

  constructor(parts: Needs) {
    this.#parts = parts;
    this.#brake = new Brake(parts);
    this.#leases = new SharedLeases(parts.etcd);
    parts.etcd.faults$.subscribe((error) => (this.#lastError = error));
    this.#idle = Array.from({ length: LANES }, () => new Lane(parts));
  }

  submit(proposal: Proposal): Promise<CommitOutcome> {
    return new Promise((resolve, reject) => {
      const { signal } = proposal;
      signal?.throwIfAborted();
      const size = sizeOf(proposal);
      if (this.#queue.length >= MOST_WAITING || this.#waitingBytes + size > MOST_WAITING_BYTES) {
        throw new AnnalsError('UNAVAILABLE', 'Too many writes are waiting for etcd. Await some before you start more.');
      }
      if (this.#lastError && this.#isOverdue({ proposal })) throw this.#lastError;
      const finish = (outcome: CommitOutcome | undefined, error?: unknown): void => {
        if (member.done) return;
        member.done = true;
        this.#waitingBytes -= size;
        release?.();
        if (outcome) resolve(outcome);
        else reject(error);
      };
      const member: QueuedProposal = {
        proposal,
        size,
        alone: false,
        sent: false,
        unansweredSince: undefined,
        done: false,
        finish,
      };
      const release = signal && onAbort(signal, () => this.#abandon(member, signal.reason));
      this.#waitingBytes += size;
      // A candidate for keeper must not wait behind the very backlog that it is needed for.
      const isCandidacy = proposal.writes.length === 1 && proposal.writes[0]!.key === this.#parts.layout.notes + KEEPER;
      if (isCandidacy) this.#queue.unshift(member);
      else this.#queue.push(member);
      this.#schedule();
    });
  }

  /** Fails whatever has not finished. */
  close(): void {
    clearInterval(this.#watchdog);
    for (const member of this.#members()) this.#abandon(member, closed());
  }

  #schedule(): void {
    if (this.#scheduled || this.#idle.length === 0) return;
    this.#scheduled = true;
    // `nextTick`, unlike a microtask, lets all the callers that one reply woke join the next batch.
    process.nextTick(() => {
      this.#scheduled = false;
      for (let batch; this.#idle.length > 0 && (batch = this.#nextBatch());) void this.#run(this.#idle.pop()!, batch);
    });
  }

  /** Takes the first proposals that fit. A proposal never overtakes an earlier one that writes the same key. */
  #nextBatch(): Batch<QueuedProposal> | undefined {
    const batch = new Batch<QueuedProposal>();
    const flying = [...this.#inFlight.values()];
    const skipped: QueuedProposal[] = [];
    const held = new Set<string>();
    const isHeld = ({ key }: { key: string }): boolean =>
      held.has(key) || flying.some(({ written }) => written.has(key));
    let taken = 0;
    for (; taken < this.#queue.length && skipped.length < LOOKAHEAD; taken++) {
      const member = this.#queue[taken]!;
      if (member.done) continue;
      if (batch.members[0]?.alone || (member.alone && batch.members.length > 0) || !batch.hasRoom(member)) break;
      if (member.proposal.writes.some(isHeld) || batch.clashes(member)) {
        skipped.push(member);
        for (const { key } of member.proposal.writes) held.add(key);
      } else batch.add(member);
    }
    this.#queue.splice(0, taken, ...skipped);
    return batch.members.length > 0 ? batch : undefined;
  }

  async #run(lane: Lane, batch: Batch<QueuedProposal>): Promise<void> {
    this.#inFlight.set(lane, batch);
    this.#watchdog ??= setInterval(() => this.#expire(), 100).unref();
    try {
      await this.#send(lane, batch);
    } catch (error) {
      this.#failCulprits(batch.members, error);
    }
    for (const member of batch.members) member.sent = false;
    this.#queue.unshift(...batch.members.filter(({ done }) => !done));
    this.#inFlight.delete(lane);
    this.#idle.push(lane);
    // The microtask lets the callers that were just woken submit before the next batch is scheduled.
    queueMicrotask(() => this.#schedule());
  }

  /** Fails the members that caused etcd to refuse a batch. The others are sent again. */
  #failCulprits(members: QueuedProposal[], error: unknown): void {
    const deadLease = isFault(error, 'lease');
    if (deadLease) this.#leases.forget();
    const onesFault = deadLease || hasCode(error, 'TOO_LARGE');
    for (const member of members) {
      // A shared lease is simply replaced.
      if (deadLease && !member.proposal.writes.some(({ lease }) => lease)) continue;
      if (onesFault && members.length > 1) member.alone = true;
      else member.finish(undefined, error);
    }
  }

  async #send(lane: Lane, batch: Batch<QueuedProposal>): Promise<void> {
    const { etcd, layout, meter, codec, ownCommits, clock } = this.#parts;
    const { members } = batch;
    if (!etcd.connection.proven) return this.#testConnection();
    const holding = this.#brake.before(batch.recordBytes);
    if (holding) await holding;
    const checking = clock.ready();
    if (checking) await checking;
    const leases = batch.ttls.size > 0 ? await this.#leases.for(batch.ttls) : undefined;
    // A member that gave up meanwhile was told that it had not been sent, so the batch must not go out.
    if (members.some(({ done }) => done)) return;
    const [time, started] = [clock.iso(), performance.now()];
    const checked = [...batch.checks.keys()];
    const ops = batch.ops(layout, lane.batch, time, leases);
    for (const member of members) {
      member.sent = true;
      member.unansweredSince ??= Math.max(member.proposal.started, this.#lastAnswer);
    }
    const result = await lane.send([...batch.checks.values()].flat(), ops, checked);
    if (result.status === 'void') {
      for (const member of members) member.sent = false;
      if (result.error) await pause(backoff(this.#failures++, 10, 500));
      return;
    }
    [this.#lastAnswer, this.#lastError, this.#failures] = [performance.now(), undefined, 0];
    meter.commitTook((this.#lastAnswer - started) / 1000);
    if (result.status === 'refused') {
      const found = new Map(checked.map((key, index) => [key, result.results[index]!.kvs[0]]));
      for (const member of members) {
        const failed = member.proposal.checks.find((check) => !holds(check, found.get(check.key)));
        if (failed) member.finish({ failed, found: found.get(failed.key) });
        member.unansweredSince = undefined;
      }
      return;
    }
    const { rev } = result;
    if (result.results && ownCommits.collecting)
      ownCommits.add(rev, { revision: batch.asRevision(codec, rev, result.results) });
    const results = result.results ?? (await this.#readBack(members, rev));
    let index = 0;
    for (const { proposal, finish } of members) {
      finish({
        rev,
        time,
        createRevs: proposal.writes.map(() => Math.min(rev, results[index++]?.kvs[0]?.createRev ?? rev)),
      });
    }
  }

  /** A new connection is tried with a read first, so that a write to a dead etcd is never left in doubt. */
  async #testConnection(): Promise<void> {
    const { etcd, layout } = this.#parts;
    try {
      await etcd.range({ get: layout.format, keysOnly: true });
    } catch (error) {
      if (!isTransientFault(error)) throw error;
    }
  }

  /** After a lost reply, reads when each record was created. The writes stand even if this fails. */
  async #readBack(members: QueuedProposal[], rev: number): Promise<RangeResult[]> {
    const gets = members.flatMap(({ proposal }) => proposal.writes.map(({ key }) => ({ get: key, keysOnly: true })));
    const { etcd } = this.#parts;
    if (gets.length === 0) return [];
    const reply = await etcd
      .read(gets.map((get) => ({ ...get, rev })))
      .catch(() => etcd.read(gets))
      .catch(() => undefined);
    return reply?.results ?? [];
  }

  /** The deadline runs from etcd's last answer, so that a long queue in front of a healthy etcd is no failure. */
  #isOverdue({ proposal, unansweredSince }: { proposal: Proposal; unansweredSince?: number | undefined }): boolean {
    const since = unansweredSince ?? Math.max(proposal.started, this.#lastAnswer);
    return performance.now() - since > this.#parts.settings.timeout;
  }

  #expire(): void {
    const { timeout } = this.#parts.settings;
    const late = (): unknown =>
      this.#lastError ??
      new AnnalsError('UNAVAILABLE', `etcd took no write for ${timeout} ms. Check that it is healthy.`);
    for (const { members } of this.#inFlight.values()) {
      for (const member of members) if (this.#isOverdue(member)) this.#abandon(member, late());
    }
    if (performance.now() - this.#lastAnswer > timeout) {
      for (const member of this.#queue) if (this.#isOverdue(member)) this.#abandon(member, late());
      this.#queue = this.#queue.filter(({ done }) => !done);
    }
    if (this.#inFlight.size > 0 || this.#queue.length > 0) return;
    clearInterval(this.#watchdog);
    this.#watchdog = undefined;
  }

  /** Fails a proposal. If its batch is in doubt, its keys stay held, so that no later write can overtake it. */
  #abandon(member: QueuedProposal, reason: unknown): void {
    member.finish(undefined, member.sent ? outcomeUnknown(reason) : reason);
  }

  #members(): QueuedProposal[] {
    return [...this.#queue, ...[...this.#inFlight.values()].flatMap(({ members }) => members)];
  }
}
