import { abortable } from '../../../async/index.ts';
import { AnnalsError, hasCode } from '../../../errors/index.ts';
import type { Entry, Gap } from '../../../events/index.ts';
import { fenceCheck } from '../../core/election/fence.ts';
import { isFault } from '../../core/etcd/errors.ts';
import { type Check, holds, REQUEST_BYTES } from '../../core/etcd/types.ts';
import type { ChangeOptions, Fence } from '../../core/options.ts';
import type { JournalGap } from '../../journal/format/gap.ts';
import type { JournalParts } from '../../journal/seal/parts.ts';
import { Committer } from './committer.ts';
import type { Intent } from './intent.ts';
import { KeyLocks } from './key-locks.ts';
import { type KeyAsRead, unchanged, WritePlan } from './plan.ts';
import { type KeyWrite, type Proposal, type ProposalLanded, sizeOf } from './proposal.ts';

type Needs = Pick<
  JournalParts,
  'settings' | 'etcd' | 'layout' | 'catalog' | 'codec' | 'clock' | 'gauge' | 'meter' | 'closing' | 'ownCommits'
>;

/** A value goes into a request twice, and one request holds 1.5 MiB. Larger values are staged as chunks. */
const INLINE_BYTES = 256 * 1024;
/** Staging a smaller value saves next to nothing. */
const WORTH_STAGING = 512;

/** What lands together. */
export interface CommitRequest {
  intents: readonly Intent[];
  /** What the writes were decided on. If one of these has changed, the result is `undefined`: decide again. */
  reads?: readonly KeyAsRead[];
  notes?: readonly KeyWrite[];
  gaps?: readonly JournalGap[];
  fence?: Fence | undefined;
  signal?: AbortSignal | undefined;
  /** When the wait for etcd began, by `performance.now()`. */
  started: number;
}

export interface CommitResult {
  /** 0 if there was nothing to write. */
  rev: number;
  /** One result for each intent. A delete gives an entry with no value, or undefined if it found nothing. */
  entries: (Entry | undefined)[];
}

/** Turns intents into proposals, and refusals into errors or another try. */
export class RecordWriter {
  readonly locks = new KeyLocks();
  /** Transactions that lost a conflict take turns. If they raced again, each round would have only one winner. */
  readonly reruns = new KeyLocks();
  /** Called after each commit of records, with their number and size. */
  onWrite: (records: number, bytes: number) => void = () => {};
  readonly #parts: Needs;
  readonly #committer: Committer;

  constructor(parts: Needs) {
    this.#parts = parts;
    this.#committer = new Committer(parts);
  }

  /** The caller must hold the paths' locks. The result is undefined if a read is outdated, or its lease has ended. */
  async commit(work: CommitRequest): Promise<CommitResult | undefined> {
    const { settings, etcd } = this.#parts;
    if (settings.readOnly) throw new AnnalsError('FORBIDDEN', 'This connection is read-only.');
    work.signal?.throwIfAborted();
    etcd.checkDeadline(work.started);
    const plans = work.intents.map((intent) => new WritePlan(this.#parts, intent));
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

  /** Records that changes may be missing, and returns the revision in which it did. */
  async recordGap(
    gap: Required<Pick<JournalGap, 'kind'>> & Gap,
    { actor, fence, signal }: ChangeOptions = {},
  ): Promise<number> {
    const gaps = [{ actor: actor ?? this.#parts.settings.actor, ...gap }];
    return (await this.commit({ intents: [], gaps, fence, signal, started: performance.now() }))!.rev;
  }

  /** Commits the changes to some records, in order with the other calls that touch them. */
  commitInOrder(intents: readonly Intent[], { fence, signal }: ChangeOptions): Promise<CommitResult | undefined> {
    const paths = intents.map(({ key }) => key.path);
    return this.locks.run(paths, signal, () => this.commit({ intents, fence, signal, started: performance.now() }));
  }

  close(): void {
    this.#committer.close();
  }

  async #land(work: CommitRequest, plans: WritePlan[]): Promise<CommitResult | undefined> {
    const { catalog, meter, settings } = this.#parts;
    const { reads = [], notes = [], gaps = [], fence, signal, started } = work;
    const fenced = fence ? [fenceCheck(fence)] : [];
    for (let conflicts = 0; ;) {
      for (let admitting; (admitting = this.#admit(plans));) await abortable(admitting, signal);
      const assumed = catalog.check;
      const unread = plans.filter((plan) => plan.mustRead(plans.length === 1 && conflicts === 0));
      const known = unread.length > 0 ? await abortable(this.#read(unread, reads), signal) : reads;
      // The order decides which failure is reported.
      const checks: Check[] = [assumed, ...fenced, ...reads.map(unchanged)];
      const writes: KeyWrite[] = [];
      for (const plan of plans) {
        const read = known.find(({ key }) => key === plan.key);
        try {
          plan.decide(read);
        } catch (error) {
          // The caller's own reads may be outdated. The record just read then only seems to rule the write out.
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

  #admit(plans: WritePlan[]): Promise<void> | undefined {
    const { catalog } = this.#parts;
    for (const { intent } of plans) {
      const [{ definition }, owned] = [intent.key, intent.meta.owner !== undefined];
      if (!catalog.admits(definition, owned)) return catalog.admit(definition, owned);
    }
    return catalog.admits(undefined) ? undefined : catalog.admit();
  }

  /** Adds to `reads` the records of `plans` that it lacks. */
  async #read(plans: WritePlan[], reads: readonly KeyAsRead[]): Promise<KeyAsRead[]> {
    const missing = plans.filter((plan) => !reads.some(({ key }) => key === plan.key));
    const read = async ({ key }: WritePlan): Promise<KeyAsRead> => ({
      key,
      kv: (await this.#parts.etcd.get({ get: key })).kv,
    });
    return [...reads, ...(await Promise.all(missing.map(read)))];
  }

  async #anyChanged(reads: readonly KeyAsRead[]): Promise<boolean> {
    const hasChanged = async (read: KeyAsRead): Promise<boolean> =>
      !holds(unchanged(read), (await this.#parts.etcd.get({ get: read.key, keysOnly: true })).kv);
    return (await Promise.all(reads.map(hasChanged))).includes(true);
  }

  #landed(plans: WritePlan[], { rev, time, createRevs }: ProposalLanded): CommitResult {
    let written = 0;
    const entries = plans.map((plan) => plan.write && plan.entry(rev, createRevs[written++]!, time));
    if (written > 0)
      this.onWrite(
        written,
        plans.reduce((sum, { intent }) => sum + (intent.encoded?.envelope.length ?? 0), 0),
      );
    this.#parts.meter.count('writes', written);
    return { rev, entries };
  }
}

/** The largest value, if it or the whole proposal is too large for one request. */
function nextToStage(plans: WritePlan[], proposal: Proposal): WritePlan | undefined {
  let largest: WritePlan | undefined;
  for (const plan of plans) if (plan.inlineBytes > (largest?.inlineBytes ?? WORTH_STAGING)) largest = plan;
  const crowded = largest && proposal.writes.length > 1 && sizeOf(proposal) > REQUEST_BYTES;
  return largest && (crowded || largest.inlineBytes > INLINE_BYTES) ? largest : undefined;
}

function fencedOff(): AnnalsError {
  return new AnnalsError('FENCED', 'The write was refused: the leadership or lock that it was made under has ended.');
}
