import { AnnalsError } from '../../errors/index.ts';
import { abortable } from '../abort.ts';
import { isBuiltIn } from '../catalog/catalog.ts';
import { dropChunks, stageChunks } from '../codec/chunks.ts';
import { entryOf } from '../codec/codec.ts';
import { chunkedBody, type ChunkRef, envelopeBytes, parseEnvelope } from '../codec/envelope.ts';
import type { Context } from '../context.ts';
import { alreadyExists, ConflictError, notFound } from '../errors.ts';
import { isFault } from '../etcd/errors.ts';
import type { Check, Kv } from '../etcd/types.ts';
import type { Entry, Gap } from '../events.ts';
import type { Fence } from '../options.ts';
import { Committer } from './committer.ts';
import { fenceCheck, type Intent } from './intent.ts';
import { KeyLocks } from './key-locks.ts';
import type { Committed, Proposal, Write } from './proposal.ts';
import { SharedLeases } from './shared-leases.ts';

/** A value goes into a request twice, and one request holds 1.5 MiB. Larger values are staged as chunks. */
const INLINE_BYTES = 256 * 1024;
const INLINE_BYTES_IN_ALL = 480 * 1024;

/** What lands together. */
export interface Work {
  intents: readonly Intent[];
  /** What the writes were decided on. If one of these fails, the result is `undefined`: decide again. */
  reads?: readonly Check[];
  notes?: readonly Write[];
  gaps?: readonly Gap[];
  fence?: Fence | undefined;
  signal?: AbortSignal | undefined;
  /** When the call began, by `performance.now()`. */
  started: number;
}

export interface Landed {
  /** 0 if there was nothing to write. */
  rev: number;
  /** For each intent its entry; for a delete, one with no value; for a delete that found nothing, none. */
  entries: (Entry | undefined)[];
}

/** An intent, with what has been learnt about it over the tries. */
interface Plan {
  intent: Intent;
  chunks?: ChunkRef;
  /** The revision in etcd that the record was seen at, where it had to be looked at. */
  seen?: number | undefined;
}

/** Turns intents into proposals, and refusals into errors or another try. */
export class Writer {
  readonly locks = new KeyLocks();
  /** Called after each commit of a record. */
  onWrite = (): void => {};
  readonly #context: Context;
  readonly #committer: Committer;
  readonly #leases: SharedLeases;

  constructor(context: Context) {
    this.#context = context;
    this.#committer = new Committer(context);
    this.#leases = new SharedLeases(context.etcd);
  }

  /** The caller holds the locks of the intents' paths. */
  async commit(work: Work): Promise<Landed | undefined> {
    if (this.#context.settings.readOnly) throw new AnnalsError('FORBIDDEN', 'This connection is read-only.');
    const plans = work.intents.map((intent): Plan => ({ intent }));
    let landed: Landed | undefined;
    let inDoubt = false;
    try {
      return (landed = await this.#land(work, plans));
    } catch (error) {
      inDoubt = (error as AnnalsError | undefined)?.code === 'OUTCOME_UNKNOWN';
      throw error;
    } finally {
      const { etcd, layout } = this.#context;
      // What this misses, the keeper sweeps up.
      if (!landed && !inDoubt)
        for (const { chunks } of plans) if (chunks) dropChunks(etcd, layout, chunks.id).catch(() => {});
    }
  }

  close(): void {
    this.#committer.close();
  }

  async #land(work: Work, plans: Plan[]): Promise<Landed | undefined> {
    const { catalog, meter, layout, settings } = this.#context;
    for (let tries = 0; ; tries++) {
      const assumed = catalog.check;
      const admitting = this.#admit(plans);
      if (admitting) {
        await abortable(admitting, work.signal);
        continue;
      }
      const proposal = await this.#propose(work, plans, assumed);
      if (proposal.writes.length + proposal.gaps.length === 0 && !work.reads?.length) return { rev: 0, entries: [] };
      const outcome = await this.#committer.submit(proposal).catch((error: unknown) => {
        if (!isFault(error, 'lease') || tries > 3) throw error;
        this.#leases.forget();
      });
      if (!outcome) {
        // A lease that the caller chose has ended, and the record with it.
        if ([...plans.map(({ intent }) => intent), ...(work.notes ?? [])].some(({ lease }) => lease)) return undefined;
        continue;
      }
      if (!outcome.failed) return this.#landed(plans, outcome);
      const { failed, found } = outcome;
      if (failed === assumed) {
        await abortable(catalog.refresh(), work.signal);
        continue;
      }
      if (failed.is === 'lease') {
        throw new AnnalsError(
          'FENCED',
          'The write was refused: the leadership or lock that it was made under has ended.',
        );
      }
      meter.count('conflicts', 1);
      if (work.reads?.includes(failed)) return undefined;
      const plan = plans.find(({ intent }) => layout.keyOf(intent.key.path) === failed.key)!;
      if (plan.seen === undefined) this.#judge(plan.intent, found);
      plan.seen = found ? undefined : plan.intent.expect === 'ifPresent' ? 0 : undefined;
      if (tries > 3 && performance.now() - work.started > settings.timeout) {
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

  async #propose(work: Work, plans: Plan[], assumed: Check): Promise<Proposal> {
    const { etcd, layout } = this.#context;
    const { reads = [], notes = [], gaps = [], fence, signal, started } = work;
    // The order decides which failure is reported.
    const checks = fence ? [assumed, fenceCheck(fence), ...reads] : [assumed, ...reads];
    const writes: Write[] = [];
    const inlineBytes = Math.min(INLINE_BYTES, INLINE_BYTES_IN_ALL / plans.length);
    const looking = plans.filter(({ intent }) => this.#mustLook(intent, plans.length));
    if (looking.length > 0) await abortable(Promise.all(looking.map((plan) => this.#look(plan))), signal);
    for (const plan of plans) {
      const {
        key: { path },
        encoded,
        meta,
        expect,
      } = plan.intent;
      const key = layout.keyOf(path);
      const rev = plan.seen ?? (expect === 'absent' ? 0 : expect);
      if (!reads.some((read) => read.key === key)) {
        if (typeof rev === 'number') checks.push({ key, is: 'rev', value: rev });
        else if (rev) checks.push({ key, is: 'present' });
      }
      if (!encoded) {
        if (rev !== 0) writes.push({ key, path, value: undefined, stamp: meta });
        continue;
      }
      if (!plan.chunks && encoded.body.length * 3 > inlineBytes && Buffer.byteLength(encoded.body) > inlineBytes) {
        plan.chunks = await stageChunks(etcd, layout, Buffer.from(`{${encoded.body}}`), { signal });
      }
      const value = envelopeBytes(meta, plan.chunks ? chunkedBody(plan.chunks) : encoded.body);
      const lease = plan.intent.lease ?? (meta.ttl ? await abortable(this.#leases.for(meta.ttl), signal) : undefined);
      writes.push({ key, path, value, lease, fresh: rev === 0 });
    }
    return { checks, writes: [...writes, ...notes], gaps, started, signal };
  }

  /** Whether etcd's own comparisons are not enough to decide on this write. */
  #mustLook({ key, meta, expect }: Intent, together: number): boolean {
    const { owned, importedThrough = 0 } = this.#context.catalog.format!;
    if (typeof expect === 'number' && expect > 0 && expect <= importedThrough) return true;
    // Each absent record would cost the others another try.
    if (expect === 'ifPresent' && together > 1) return true;
    return owned === true && meta.owner === undefined && isBuiltIn(key.definition) && key.definition.root !== 'test';
  }

  async #look(plan: Plan): Promise<void> {
    const { points, layout } = this.#context;
    const { key, meta } = plan.intent;
    const { kv } = await points.get({ get: layout.keyOf(key.path) });
    if (kv && meta.owner === undefined) refuseOwned(key.path, kv.value);
    this.#judge(plan.intent, kv);
    plan.seen = kv?.rev ?? 0;
  }

  /** Throws if the record as found is not what the intent expects. */
  #judge({ key: { path }, expect }: Intent, found: Kv | undefined): void {
    if (expect === 'absent' && found) throw alreadyExists(path);
    if (expect === 'present' && !found) throw notFound(path);
    if (typeof expect !== 'number') return;
    const actual = found ? this.#context.codec.stored(found).rev : 0;
    if (actual !== expect) throw new ConflictError(path, expect, actual);
  }

  #landed(plans: Plan[], { rev, time, createRevs }: Committed): Landed {
    let written = 0;
    const entries = plans.map(({ intent: { key, encoded, meta, expect }, seen }) => {
      if (!encoded && (seen ?? expect) === 0) return undefined;
      const stored = { path: key.path, rev, createRev: createRevs[written++]! };
      meta.time = time;
      return entryOf(stored, {
        value: encoded?.value,
        meta,
        encrypted: encoded?.encrypted ?? false,
      });
    });
    if (written > 0) this.onWrite();
    this.#context.meter.count('writes', written);
    return { rev, entries };
  }
}

/** Refuses to change a record that has an owner. */
export function refuseOwned(path: string, bytes: Buffer): void {
  const owner = parseEnvelope(bytes)?.annals.owner;
  if (owner === undefined) return;
  const remedy =
    owner === 'mirror' ? 'Change the object in Kubernetes, and the mirror will follow.' : `Change it through ${owner}.`;
  throw new AnnalsError('FORBIDDEN', `${path} belongs to the ${owner} and is read-only. ${remedy}`);
}
