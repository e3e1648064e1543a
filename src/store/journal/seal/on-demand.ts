import { backoff, pause } from '../../../async/index.ts';
import { hasCode } from '../../../errors/index.ts';
import { timelineEnded } from '../../core/errors.ts';
import { isFault, isTransientFault } from '../../core/etcd/errors.ts';
import { JournalChanged, type JournalView } from '../read/journal-store.ts';
import { recover } from '../read/recover.ts';
import { readTail } from '../read/tail.ts';
import { askKeeperToSeal } from './ask-keeper.ts';
import type { EditOptions } from './editor.ts';
import type { JournalParts } from './parts.ts';
import { Sealer } from './sealer.ts';

type Needs = Pick<
  JournalParts,
  'settings' | 'etcd' | 'layout' | 'codec' | 'clock' | 'meter' | 'journalStore' | 'editor' | 'ownCommits'
>;

/** How long a keeper that was asked to seal may make no progress, before the process that asked seals by itself. */
const KEEPER_PATIENCE_MS = 3000;
/** How many tries at sealing may fail in a row while the journal gets no further. */
const MOST_FAILURES = 20;

/** Makes sure that the journal is sealed up to `through`, by asking the keeper or else by doing its work. */
export async function sealThrough(parts: Needs, through: number, signal?: AbortSignal): Promise<void> {
  const { journalStore } = parts;
  let view = await journalStore.view(signal);
  if (view.sealed.rev >= through) return;
  const hasKeeper = await askKeeperToSeal(parts, signal);
  view = hasKeeper ? await awaitKeeper(parts, view, through, signal) : await journalStore.view(signal);

  for (let failures = 0; view.sealed.rev < through;) {
    const before = view.sealed.rev;
    await sealOnce(parts, view, signal).catch(async (error: unknown) => {
      const mayPass = error instanceof JournalChanged || isTransientFault(error) || isFault(error, 'compacted');
      if (!(mayPass || hasCode(error, 'TIMELINE_ENDED')) || ++failures > MOST_FAILURES) throw error;
      await pause(backoff(failures, 2, 200), signal);
    });
    view = await journalStore.view(signal);
    if (view.now.rev < through) throw timelineEnded(through);
    if (view.sealed.rev > before) failures = 0;
  }
}

/** Deduces and seals the revisions that etcd has compacted, unless the journal has moved on since `view`. */
export async function sealCompacted(
  parts: Needs,
  view: JournalView,
  compactRev: number,
  { fence, signal }: EditOptions,
): Promise<void> {
  const current = await parts.journalStore.view(signal);
  if (current.sealed.rev !== view.sealed.rev || compactRev <= current.sealed.rev) return;
  const sealer = new Sealer(parts, current, fence);
  const { revisions } = await recover(parts, current, compactRev, signal);
  // This seals one segment at a time, because an etcd that was compacted for lack of room may have none for more.
  for await (const revision of revisions) await sealer.add([revision]);
  await sealer.seal();
}

/** Waits until the journal is sealed up to `through`, or until the keeper has made no progress for a while. */
async function awaitKeeper(
  { journalStore }: Needs,
  start: JournalView,
  through: number,
  signal?: AbortSignal,
): Promise<JournalView> {
  let { rev } = start.sealed;
  for (let delay = 2, since = performance.now(); ; delay = Math.min(100, delay * 1.2)) {
    await pause(delay, signal);
    const view = await journalStore.view(signal);
    if (view.sealed.rev > rev) [rev, since] = [view.sealed.rev, performance.now()];
    if (rev >= through || performance.now() - since > KEEPER_PATIENCE_MS) return view;
  }
}

async function sealOnce(parts: Needs, view: JournalView, signal?: AbortSignal): Promise<void> {
  const sealer = new Sealer(parts, view);
  try {
    for await (const revisions of readTail(parts, view, view.sealed, view.now.rev, signal)) await sealer.add(revisions);
    await sealer.seal();
  } catch (error) {
    if (!isFault(error, 'compacted') || error.compactRev === undefined) throw error;
    await sealCompacted(parts, view, error.compactRev, { signal });
  }
}
