import { abortable } from '../../async/abort.ts';
import { AnnalsError, hasCode } from '../../errors/index.ts';
import type { Context } from '../context.ts';
import { isFault } from '../etcd/errors.ts';
import { type Check, holds, REQUEST_BYTES } from '../etcd/types.ts';
import type { Entry, Gap } from '../events.ts';
import type { Fence } from '../options.ts';
import { Committer } from './committer.ts';
import { fenceCheck, type Intent } from './intent.ts';
import { KeyLocks } from './key-locks.ts';
import { Plan, type Read, unchanged } from './plan.ts';
import { type Committed, type Proposal, sizeOf, type Write } from './proposal.ts';

/** A value goes into a request twice, and one request holds 1.5 MiB. Larger values are staged as chunks. */
const INLINE_BYTES = 256 * 1024;
/** Staging a smaller value saves next to nothing. */
const WORTH_STAGING = 512;

/** What lands together. */
export interface Work {
  intents: readonly Intent[];
  /** What the writes were decided on. If one of these has changed, the result is `undefined`: decide again. */
  reads?: readonly Read[];
  notes?: readonly Write[];
  gaps?: readonly Gap[];
  fence?: Fence | undefined;
  signal?: AbortSignal | undefined;
  /** When the wait for etcd began, by `performance.now()`. */
  started: number;
}

export interface Landed {
  /** 0 if there was nothing to write. */
  rev: number;
  /** For each intent its entry; for a delete, one with no value; for a delete that found nothing, none. */
  entries: (Entry | undefined)[];
}

/** Turns intents into proposals, and refusals into errors or another try. */
export class Writer {
  readonly locks = new KeyLocks();
  /** Transactions that lost a conflict take turns: racing again, a thousand rivals would have one winner a round. */
  readonly reruns = new KeyLocks();
  /** Called after each commit of records, with their number and size. */
  onWrite: (records: number, bytes: number) => void = () => {};
  readonly #context: Context;
  readonly #committer: Committer;

  constructor(context: Context) {
    this.#context = context;
    this.#committer = new Committer(context);
  }

  /** The caller holds the locks of the intents' paths. Undefined too if a lease that it chose has ended. */
  async commit(work: Work): Promise<Landed | undefined> {
    const { settings, etcd } = this.#context;
    if (settings.readOnly) throw new AnnalsError('FORBIDDEN', 'This connection is read-only.');
    work.signal?.throwIfAborted();
    etcd.checkDeadline(work.started);
    const plans = work.intents.map((intent) => new Plan(this.#context, intent));
    try {
      const landed = await this.#land(work, plans);
      if (!landed) for (const plan of plans) plan.discard();
      return landed;
    } catch (error) {
      if (!hasCode(error, 'OUTCOME_UNKNOWN')) for (const plan of plans) plan.discard();
      if (isFault(error, 'lease')) return undefined;
      throw error;
    }
  }

  close(): void {
    this.#committer.close();
  }

  async #land(work: Work, plans: Plan[]): Promise<Landed | undefined> {
    const { catalog, meter, settings } = this.#context;
    const { reads = [], notes = [], gaps = [], fence, signal, started } = work;
    const fenced = fence ? [fenceCheck(fence)] : [];
    for (let conflicts = 0; ;) {
      for (let admitting; (admitting = this.#admit(plans));) await abortable(admitting, signal);
      const assumed = catalog.check;
      const unread = plans.filter((plan) => plan.mustRead(plans.length === 1 && conflicts === 0));
      const known = unread.length > 0 ? await abortable(this.#read(unread, reads), signal) : reads;
      // The order decides which failure is reported.
      const checks: Check[] = [assumed, ...fenced, ...reads.map(unchanged)];
      const writes: Write[] = [];
      for (const plan of plans) {
        const read = known.find(({ key }) => key === plan.key);
        try {
          plan.decide(read);
        } catch (error) {
          // A record read just now may only seem to rule the write out, because the decision to make it is outdated.
          if (!reads.includes(read!) && (await abortable(this.#anyChanged(reads), signal))) return undefined;
          throw error;
        }
        if (plan.check && !(read && reads.includes(read))) checks.push(plan.check);
        if (plan.write) writes.push(plan.write);
      }
      const proposal = { checks, writes: writes.concat(notes), gaps, started, signal };
      for (let plan; (plan = nextToStage(plans, proposal));) await plan.stage(signal);

      const idle = proposal.writes.length + gaps.length === 0;
      // A single read needs no check that it is consistent with others.
      if (idle && known.length <= 1) return { rev: 0, entries: [] };
      const outcome = await this.#committer.submit(proposal);
      if (!outcome.failed) return idle ? { rev: 0, entries: [] } : this.#landed(plans, outcome);
      if (outcome.failed === assumed) {
        await abortable(catalog.refresh(), signal);
        continue;
      }
      if (outcome.failed === fenced[0]) throw fencedOff();
      meter.count('conflicts', 1);
      const plan = plans.find(({ check }) => check === outcome.failed);
      if (!plan) return undefined;
      if (!unread.includes(plan)) plan.judge(outcome.found);
      if (++conflicts > 4 && performance.now() - started > settings.timeout) {
        throw new AnnalsError('CONFLICT', `${plan.intent.key.path} kept changing until the time was up. Try again.`);
      }
    }
  }

  #admit(plans: Plan[]): Promise<void> | undefined {
    const { catalog } = this.#context;
    for (const { intent } of plans) {
      const [{ definition }, owned] = [intent.key, intent.meta.owner !== undefined];
      if (!catalog.admits(definition, owned)) return catalog.admit(definition, owned);
    }
    return catalog.admits(undefined) ? undefined : catalog.admit();
  }

  /** Adds to `reads` the records of `plans` that it lacks. */
  async #read(plans: Plan[], reads: readonly Read[]): Promise<Read[]> {
    const missing = plans.filter((plan) => !reads.some(({ key }) => key === plan.key));
    const read = async ({ key }: Plan): Promise<Read> => ({
      key,
      kv: (await this.#context.points.get({ get: key })).kv,
    });
    return [...reads, ...(await Promise.all(missing.map(read)))];
  }

  async #anyChanged(reads: readonly Read[]): Promise<boolean> {
    const hasChanged = async (read: Read): Promise<boolean> =>
      !holds(unchanged(read), (await this.#context.points.get({ get: read.key, keysOnly: true })).kv);
    return (await Promise.all(reads.map(hasChanged))).includes(true);
  }

  #landed(plans: Plan[], { rev, time, createRevs }: Committed): Landed {
    let written = 0;
    const entries = plans.map((plan) => plan.write && plan.entry(rev, createRevs[written++]!, time));
    if (written > 0)
      this.onWrite(
        written,
        plans.reduce((sum, { intent }) => sum + (intent.encoded?.envelope.length ?? 0), 0),
      );
    this.#context.meter.count('writes', written);
    return { rev, entries };
  }
}

/** The largest value, while it or the proposal is too large for a request. */
function nextToStage(plans: Plan[], proposal: Proposal): Plan | undefined {
  let largest: Plan | undefined;
  for (const plan of plans) if (plan.inlineBytes > (largest?.inlineBytes ?? WORTH_STAGING)) largest = plan;
  const crowded = largest && proposal.writes.length > 1 && sizeOf(proposal) > REQUEST_BYTES;
  return largest && (crowded || largest.inlineBytes > INLINE_BYTES) ? largest : undefined;
}

function fencedOff(): AnnalsError {
  return new AnnalsError('FENCED', 'The write was refused: the leadership or lock that it was made under has ended.');
}
