import { AnnalsError } from '../../errors/index.ts';

const REQUEST_TIMEOUT_MS = 120_000;
const DEFAULT_QUOTA_BYTES = 2 * 1024 ** 3;
const WORTHWHILE_BYTES = 32 * 1024 ** 2;
const ROOMY_SHARE = 0.9;

/** Options of {@link reclaimSpace}. */
export interface UpkeepOptions {
  /** The quota that etcd was started with, if not its default. */
  quotaBytes?: number;
  signal?: AbortSignal;
}

/**
 * Compaction frees pages inside etcd's file, but only defragmentation shrinks it, and a full etcd refuses writes until
 * its alarm is disarmed. Defragmenting pauses the member, so it is done only for a large gain or a full database.
 * Returns whether it was done. For a cluster of one member, without TLS.
 */
export async function reclaimSpace(endpoint: string, options: UpkeepOptions = {}): Promise<boolean> {
  const { quotaBytes = DEFAULT_QUOTA_BYTES, signal } = options;
  const call = async <Reply>(method: string, body: object = {}): Promise<Reply> => {
    const timeout = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
    const response = await fetch(`${endpoint}/v3/maintenance/${method}`, {
      method: 'POST',
      body: JSON.stringify(body),
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    });
    if (!response.ok) throw new AnnalsError('FAILED', `etcd refused the ${method} request: ${await response.text()}`);
    return (await response.json()) as Reply;
  };

  const status = await call<{ dbSize: string; dbSizeInUse: string }>('status');
  const { alarms = [] } = await call<{ alarms?: { memberID: string; alarm: string }[] }>('alarm', { action: 'GET' });
  const full = alarms.filter(({ alarm }) => alarm === 'NOSPACE');
  const used = Number(status.dbSizeInUse);
  const free = Number(status.dbSize) - used;
  const worthwhile = full.length > 0 ? used < ROOMY_SHARE * quotaBytes : free >= Math.max(WORTHWHILE_BYTES, used);
  if (!worthwhile) return false;
  await call('defragment');
  for (const alarm of full) await call('alarm', { ...alarm, action: 'DEACTIVATE' });
  return true;
}
