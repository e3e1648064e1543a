import { keepRunning, pause } from '../../async/index.ts';
import { hasCode, messageOf } from '../../errors/index.ts';
import { fenceCheck } from '../core/election/fence.ts';
import type { Check } from '../core/etcd/types.ts';
import { SHIPPER, SHIPPING_FAILURE } from '../core/layout.ts';
import { limits } from '../core/limits.ts';
import type { ShippingFailure } from '../journal/archive-status.ts';
import type { JournalNotes } from '../journal/journal.ts';
import { readRetention } from '../journal/retain/retention.ts';
import { type ArchiveUpkeep, SHIPMENT_BYTES } from '../journal/retain/upkeep.ts';
import type { JournalParts } from '../journal/seal/parts.ts';

type Needs = Pick<JournalParts, 'etcd' | 'layout' | 'clock' | 'gauge' | 'logger' | 'closing' | 'journalStore'> & {
  notes: JournalNotes;
  upkeep: () => Promise<ArchiveUpkeep>;
};

const LOOK_EVERY_MS = 3000;
/** A process that cannot reach the archive gives another this long to become shipper, before it warns. */
const OTHER_SHIPPER_MS = 5000;
/** A round begins this long after the last one began, or sooner if a whole file's worth of history waits. */
const ROUND_EVERY_MS = 60_000;

/**
 * Stands for election as shipper until the connection closes, whenever there is an archive that this process can
 * reach. A shipper that fails resigns, since another process may do better.
 */
export function standAsShipper(parts: Needs): Promise<void> {
  const { etcd, layout, logger, closing, notes } = parts;
  let lastWarning: string | undefined;
  const stand = async (): Promise<void> => {
    await pause(LOOK_EVERY_MS, closing);
    if (closing.aborted || !(await etcd.get({ get: layout.archive, keysOnly: true })).kv) return;
    const { archive } = await parts.journalStore.view(closing);
    if (!archive) return;
    try {
      await (await parts.upkeep()).check(archive, closing);
    } catch (error) {
      // Where only one machine has the archive's volume, the other processes cannot reach it, and that is no fault.
      await pause(OTHER_SHIPPER_MS, closing);
      if (closing.aborted || (await notes.get(SHIPPER, { signal: closing }))) return;
      throw error;
    }
    await using leadership = await notes.campaign(SHIPPER, { signal: closing });
    logger.debug({ location: archive.location }, 'Elected shipper of the archive');
    await ship(parts, fenceCheck(leadership.fence), leadership.signal, () => {
      if (lastWarning !== undefined) logger.info({ location: archive.location }, 'Shipping to the archive works again');
      lastWarning = undefined;
    });
  };
  const onFailure = (error: unknown): void => {
    // etcd's own outages are reported elsewhere.
    const isNews = !hasCode(error, 'FENCED', 'UNAVAILABLE') && messageOf(error) !== lastWarning;
    if (isNews) lastWarning = messageOf(error);
    logger[isNews ? 'warn' : 'debug'](
      { error: messageOf(error) },
      'This process cannot ship history, and will try again',
    );
  };
  return keepRunning(stand, { signal: closing, onFailure, delays: [1000, 30_000] });
}

/** Ships in rounds until the leadership ends or the archive is abandoned. */
async function ship(parts: Needs, fence: Check, signal: AbortSignal, onRound: () => void): Promise<void> {
  const { journalStore, notes } = parts;
  for (let started = -Infinity; !signal.aborted; await pause(LOOK_EVERY_MS, signal)) {
    const { archive, index, state } = await journalStore.view(signal);
    if (!archive) return;
    const { rev } = archive.current.through;
    const { rawBytes, bytes } = index.totals({ after: rev });
    const isPressing =
      state.last > rev && (rawBytes >= SHIPMENT_BYTES || bytes >= (await readRetention(parts, signal)).maxBytes / 2);
    if (!isPressing && performance.now() - started < ROUND_EVERY_MS) continue;
    started = performance.now();
    try {
      await (await parts.upkeep()).round({ isAskedFor: false, fence, signal });
    } catch (error) {
      if (!signal.aborted && !hasCode(error, 'FENCED', 'UNAVAILABLE'))
        await noteFailure(parts, error, signal).catch(() => {});
      throw error;
    }
    if (await notes.get(SHIPPING_FAILURE, { signal })) await notes.set(SHIPPING_FAILURE, undefined, { signal });
    onRound();
  }
}

/** Stores the failure for `status`, which cannot see for itself that an archive is full or read-only. */
async function noteFailure({ notes, clock }: Needs, error: unknown, signal: AbortSignal): Promise<void> {
  const message = messageOf(error).slice(0, limits.textLength);
  const known = await notes.get<ShippingFailure>(SHIPPING_FAILURE, { signal });
  if (known?.message !== message)
    await notes.set(SHIPPING_FAILURE, { since: known?.since ?? clock.iso(), message }, { signal });
}
