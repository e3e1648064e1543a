import { parseBookkeeping } from '../catalog/format.ts';
import { grantLease } from '../etcd/leases.ts';
import { getRange, jsonBytes, under } from '../etcd/types.ts';
import type { CoreParts } from '../parts.ts';
import { TOLERANCE_MS } from './clock.ts';

type Needs = Pick<CoreParts, 'settings' | 'etcd' | 'layout' | 'clock' | 'background'>;

const NOTES = 'clock/';
/** The note outlives its process by this long, since someone may ask for the status much later. */
const REMEMBERED_SECONDS = 86_400;
const MOST_LISTED = 100;

/** A process whose clock differs from etcd's. */
export interface OffClock {
  actor: string;
  /** How far it is ahead of etcd's. Negative if it is behind. */
  seconds: number;
}

/** The writers whose clocks were off within the last day, and this process if its own is. */
export async function offClocks({ etcd, layout, clock, settings }: Needs, signal?: AbortSignal): Promise<OffClock[]> {
  const { kvs } = await etcd.range(getRange(under(layout.notes + NOTES), { limit: MOST_LISTED }), { signal });
  const recorded = kvs.map((kv) => parseBookkeeping<OffClock>(kv));
  if (!clock.skew) return recorded;
  const { actor } = settings;
  return [{ actor, seconds: Math.round(clock.skew / 1000) }, ...recorded.filter((other) => other.actor !== actor)];
}

/** Keeps a note for as long as this process writes with a clock that is off. */
export class OffClockNote {
  readonly #parts: Needs;
  #noted = { skew: 0, at: 0 };
  #writing: Promise<void> | undefined;

  constructor(parts: Needs) {
    this.#parts = parts;
  }

  /** Updates the note, or returns undefined if it is up to date. It never rejects: the next call tries again. */
  update(): Promise<void> | undefined {
    const { skew = 0 } = this.#parts.clock;
    const isFresh = skew === 0 || performance.now() - this.#noted.at < (REMEMBERED_SECONDS * 1000) / 2;
    if (this.#writing ?? (Math.abs(skew - this.#noted.skew) <= TOLERANCE_MS && isFresh)) return this.#writing;
    this.#writing = this.#write(skew)
      .catch(() => {})
      .finally(() => (this.#writing = undefined));
    return this.#parts.background.track(this.#writing);
  }

  async #write(skew: number): Promise<void> {
    const { etcd, layout, settings } = this.#parts;
    const key = layout.notes + NOTES + Buffer.from(settings.actor).toString('base64url');
    const value = jsonBytes({ actor: settings.actor, seconds: Math.round(skew / 1000) } satisfies OffClock);
    const op = skew === 0 ? { delete: key } : { put: key, value, lease: await grantLease(etcd, REMEMBERED_SECONDS) };
    await etcd.txn({ success: [op] });
    this.#noted = { skew, at: performance.now() };
  }
}
