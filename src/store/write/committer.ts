import { onAbort } from '../../async/abort.ts';
import { backoff, pause } from '../../async/timing.ts';
import { AnnalsError, hasCode } from '../../errors/index.ts';
import type { Context } from '../context.ts';
import { closed } from '../errors.ts';
import { isFault, isTransient } from '../etcd/errors.ts';
import { type Found, holds } from '../etcd/types.ts';
import { KEEPER } from '../layout.ts';
import { Brake } from '../space/brake.ts';
import { Batch } from './batch.ts';
import { Lane, outcomeUnknown } from './lane.ts';
import { type Outcome, type Proposal, sizeOf } from './proposal.ts';
import { SharedLeases } from './shared-leases.ts';

const LANES = 2;
const MOST_WAITING = 250_000;
const MOST_WAITING_BYTES = 2 ** 30;
/** How many blocked proposals are looked past for one that can go. */
const LOOKAHEAD = 256;

interface Member {
  proposal: Proposal;
  size: number;
  /** Sent by itself, to learn whose write made etcd refuse a batch. */
  alone: boolean;
  sent: boolean;
  /** Set while its own sending has had no answer. Its deadline then runs from here, however others fare. */
  unansweredSince: number | undefined;
  done: boolean;
  finish: (outcome: Outcome | undefined, error?: unknown) => void;
}

/** Group commit: proposals that wait together go out as one transaction. A lone one is sent at once. */
export class Committer {
  readonly #context: Context;
  readonly #leases: SharedLeases;
  readonly #brake: Brake;
  readonly #idle: Lane[];
  readonly #inFlight = new Map<Lane, Batch<Member>>();
  #queue: Member[] = [];
  #waitingBytes = 0;
  #scheduled = false;
  #watchdog: NodeJS.Timeout | undefined;
  #lastAnswer = 0;
  #lastError: unknown;
  #failures = 0;

  constructor(context: Context) {
    this.#context = context;
    this.#brake = new Brake(context);
    this.#leases = new SharedLeases(context.etcd);
    context.etcd.faults$.subscribe((error) => (this.#lastError = error));
    this.#idle = Array.from({ length: LANES }, () => new Lane(context));
  }

  submit(proposal: Proposal): Promise<Outcome> {
    return new Promise((resolve, reject) => {
      const { signal } = proposal;
      signal?.throwIfAborted();
      const size = sizeOf(proposal);
      if (this.#queue.length >= MOST_WAITING || this.#waitingBytes + size > MOST_WAITING_BYTES) {
        throw new AnnalsError('UNAVAILABLE', 'Too many writes are waiting for etcd. Await some before you start more.');
      }
      if (this.#lastError && this.#isOverdue({ proposal })) throw this.#lastError;
      const finish = (outcome: Outcome | undefined, error?: unknown): void => {
        if (member.done) return;
        member.done = true;
        this.#waitingBytes -= size;
        release?.();
        if (outcome) resolve(outcome);
        else reject(error);
      };
      const member: Member = {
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
      const isCandidacy =
        proposal.writes.length === 1 && proposal.writes[0]!.key === this.#context.layout.notes + KEEPER;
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
    // A tick, unlike a microtask, lets all callers that one reply woke join the next batch.
    process.nextTick(() => {
      this.#scheduled = false;
      for (let batch; this.#idle.length > 0 && (batch = this.#nextBatch());) void this.#run(this.#idle.pop()!, batch);
    });
  }

  /** Takes the first proposals that fit. None passes an earlier one, queued or in flight, that writes the same key. */
  #nextBatch(): Batch<Member> | undefined {
    const batch = new Batch<Member>();
    const flying = [...this.#inFlight.values()];
    const skipped: Member[] = [];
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

  async #run(lane: Lane, batch: Batch<Member>): Promise<void> {
    this.#inFlight.set(lane, batch);
    this.#watchdog ??= setInterval(() => this.#expire(), 100).unref();
    try {
      await this.#send(lane, batch);
    } catch (error) {
      this.#blame(batch.members, error);
    }
    for (const member of batch.members) member.sent = false;
    this.#queue.unshift(...batch.members.filter(({ done }) => !done));
    this.#inFlight.delete(lane);
    this.#idle.push(lane);
    // A microtask later, so that the callers just woken come before the tick.
    queueMicrotask(() => this.#schedule());
  }

  /** Fails those members that a refused batch is the fault of. The others go again. */
  #blame(members: Member[], error: unknown): void {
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

  async #send(lane: Lane, batch: Batch<Member>): Promise<void> {
    const { etcd, layout, meter, codec, ownCommits, clock } = this.#context;
    const { members } = batch;
    if (!etcd.connection.proven) return this.#prove();
    const holding = this.#brake.before(batch.recordBytes);
    if (holding) await holding;
    const checking = clock.ready();
    if (checking) await checking;
    const leases = batch.ttls.size > 0 ? await this.#leases.for(batch.ttls) : undefined;
    // One that gave up meanwhile was told that it had not been sent.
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
  async #prove(): Promise<void> {
    const { etcd, layout } = this.#context;
    try {
      await etcd.range({ get: layout.format, keysOnly: true });
    } catch (error) {
      if (!isTransient(error)) throw error;
    }
  }

  /** What a lost reply would have said of when each record was created. The writes stand even if this fails. */
  async #readBack(members: Member[], rev: number): Promise<Found[]> {
    const gets = members.flatMap(({ proposal }) => proposal.writes.map(({ key }) => ({ get: key, keysOnly: true })));
    const { etcd } = this.#context;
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
    return performance.now() - since > this.#context.settings.timeout;
  }

  #expire(): void {
    const { timeout } = this.#context.settings;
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

  /** A batch in doubt keeps its keys held until it is settled, so a later write to one of them cannot come before it. */
  #abandon(member: Member, reason: unknown): void {
    member.finish(undefined, member.sent ? outcomeUnknown(reason) : reason);
  }

  #members(): Member[] {
    return [...this.#queue, ...[...this.#inFlight.values()].flatMap(({ members }) => members)];
  }
}
