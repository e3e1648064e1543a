import { backoff, pause } from '../../async/index.ts';
import { formatDuration } from '../../query/index.ts';
import type { JournalStatus, Logger, Registry } from '../../store/index.ts';
import { formatBytes } from '../../text/index.ts';

const [FIRST_LOOK_MS, LONGEST_LOOK_MS] = [2000, 60_000];
/** A shorter time than this may be one rollout, and says little about the usual rate. */
const EVIDENCE_SECONDS = 600;
/** History counts as cut short if it lasts less than this share of `maxAge`. */
const SHORT = 0.8;
const REMEDY = 'To keep more, run `annals archive set LOCATION`.';

/** The journal at one moment. `seconds` is the time on a steady clock. */
export interface JournalSample extends Pick<JournalStatus, 'bytes' | 'oldest' | 'span' | 'retention'> {
  seconds: number;
}

/**
 * How many seconds of history fit into `maxBytes`, or undefined if that cannot be told yet. Both samples are from after
 * the first sync, which ended at `syncedRev`. That sync copies a whole cluster at once, so it is not the usual rate.
 */
export function estimateSpan(first: JournalSample, last: JournalSample, syncedRev: number): number | undefined {
  const { bytes, oldest, span, retention } = last;
  if (oldest.rev !== first.oldest.rev) return oldest.rev >= syncedRev ? span : undefined;
  // The journal was already full when this mirror started.
  if (oldest.rev > 0 && bytes >= SHORT * retention.maxBytes && span >= EVIDENCE_SECONDS) return span;
  const [elapsed, growth] = [last.seconds - first.seconds, bytes - first.bytes];
  return elapsed >= EVIDENCE_SECONDS && growth > 0 ? (retention.maxBytes / growth) * elapsed : undefined;
}

/**
 * Tells the user of a registry with no archive how long its history lasts. It gives the limits at once, and warns one
 * time if the limit on size cuts history short. Call it after the first sync. It never rejects.
 */
export async function tellHistoryLength(registry: Registry, logger: Logger, signal: AbortSignal): Promise<void> {
  let syncedRev: number | undefined;
  let first: JournalSample | undefined;
  for (let looks = 0; !signal.aborted; await pause(backoff(looks++, FIRST_LOOK_MS, LONGEST_LOOK_MS), signal)) {
    const status = await registry.journal.status({ signal }).catch(() => undefined);
    if (!status) continue;
    if (status.archive) return;
    const isStart = syncedRev === undefined;
    syncedRev ??= status.rev;
    const sample = { ...status, seconds: performance.now() / 1000 };
    const seconds = estimateSpan(first ?? sample, sample, syncedRev);
    const { maxAge, maxBytes } = status.retention;
    const [age, size] = [formatDuration(maxAge * 1000), formatBytes(maxBytes)];
    if (seconds !== undefined && seconds < SHORT * maxAge) {
      const length = `about ${formatDuration(Math.max(1, seconds) * 1000)}`;
      const why = `the registry has no archive, and etcd keeps only ${size} of it`;
      return logger.warn({ seconds }, `At this rate history lasts ${length}, not ${age}: ${why}. ${REMEDY}`);
    }
    if (isStart) {
      logger.info(
        {},
        `The registry has no archive, so history ends at ${age} or ${size}, whichever comes first. ${REMEDY}`,
      );
    }
    // Growth is measured from when the first sync is sealed, and afresh after each trim.
    const isSealed = status.completeThrough >= syncedRev || status.unsealed === 0;
    if (isSealed && first?.oldest.rev !== sample.oldest.rev) first = sample;
  }
}
