import { abortable, childOf, deferred, keepRunning } from '../../async/index.ts';
import { AnnalsError, checkWhole, type ErrorCode, hasCode, messageOf } from '../../errors/index.ts';
import type { ClientSet } from '../../k8s/index.ts';
import type { Leadership, Registry } from '../../store/index.ts';
import { campaignWithin } from '../campaign.ts';
import { identify } from './cluster/identity.ts';
import { tellHistoryLength } from './history-notice.ts';
import { MirrorLeader } from './leader.ts';
import { notes } from './notes.ts';
import { resolveScope } from './scope.ts';
import type { Mirror, MirrorOptions, MirrorReport, MirrorSetup } from './types.ts';

/**
 * Keeps the registry a copy of the cluster until it is stopped. Any number of replicas may run: one leads, and its
 * writes are fenced. The mirror survives outages of etcd and of the cluster, but both must answer at the start.
 */
export function startMirror(registry: Registry, clients: ClientSet, options: MirrorOptions = {}): Mirror {
  const scope = resolveScope(options);
  checkOptions(options);
  const stop = childOf(options.signal);
  const synced = deferred<MirrorReport>();
  const { logger, once } = options;
  const telling = abortable(synced.promise, stop.signal).then(
    () => (logger && !once ? tellHistoryLength(registry, logger, stop.signal) : undefined),
    () => {},
  );
  const done = serve({ registry, clients, scope, options, signal: stop.signal, onSynced: synced.resolve })
    .catch((error: unknown) => {
      if (!stop.signal.aborted) throw error;
    })
    .finally(() => {
      stop.abort();
      return telling;
    });
  const over = done.then(
    () => synced.reject(new AnnalsError('CLOSED', 'The mirror was stopped before it had synced.')),
    synced.reject,
  );
  const halt = (): Promise<void> => {
    stop.abort();
    return over;
  };
  return { synced: synced.promise, done, stop: halt, [Symbol.asyncDispose]: halt };
}

/** Brings the registry up to date with the cluster, and stops. Fails with `REFUSED` while another mirror runs. */
export async function mirrorOnce(
  registry: Registry,
  clients: ClientSet,
  options: MirrorOptions = {},
): Promise<MirrorReport> {
  const mirror = startMirror(registry, clients, { ...options, once: true });
  await mirror.done;
  options.signal?.throwIfAborted();
  return mirror.synced;
}

function checkOptions(options: MirrorOptions): void {
  const { outOfScope = 'refuse', silenceTimeout = 2000, verifyInterval = 1000, pageSize } = options;
  checkWhole('pageSize', pageSize, 1);
  const refuse = (message: string): never => {
    throw new AnnalsError('INVALID', message);
  };
  if (!['refuse', 'delete', 'keep'].includes(outOfScope)) refuse('outOfScope must be "refuse", "delete" or "keep".');
  if (!(silenceTimeout >= 2000)) refuse('silenceTimeout is in milliseconds, and must be at least 2000.');
  if (!(verifyInterval >= 1000)) refuse('--verify-interval must be at least 1s (verifyInterval in the library: 1000).');
}

/** The failures after which the mirror gives up leadership and starts again. Any other failure stops it. */
const RECOVERABLE: ErrorCode[] = [
  'FENCED',
  'UNAVAILABLE',
  'TIMEOUT',
  'OUTCOME_UNKNOWN',
  'NO_SPACE',
  'CONFLICT',
  'FAILED',
  'HISTORY_GONE',
  'TIMELINE_ENDED',
];

async function serve(setup: MirrorSetup): Promise<void> {
  const { registry, clients, scope, options, signal } = setup;
  if (scope.secrets === 'encrypt' && registry.internals.codec.keyring.isEmpty) {
    throw new AnnalsError(
      'NO_KEY',
      'Encrypting Secrets takes a key. Run `annals keygen`, and put it in ANNALS_KEYRING.',
    );
  }
  // A standby that points at the wrong cluster should fail now, not when it has to take over.
  await identify(registry, clients, scope, { signal });
  const leadOnce = async (): Promise<void> => {
    await using leadership = await lead(setup);
    await new MirrorLeader(setup, leadership).run();
  };
  if (options.once) return leadOnce();
  const onFailure = (error: unknown): void => {
    if (!hasCode(error, ...RECOVERABLE)) throw error;
    options.logger?.warn({}, `The mirror will start afresh. ${messageOf(error)}`);
  };
  await keepRunning(leadOnce, { signal, onFailure, delays: [250, 15_000] });
}

async function lead({ registry, options, signal }: MirrorSetup): Promise<Leadership> {
  const { ttl = 10, once, logger } = options;
  const leader = await registry.notes.get<{ actor: string }>(notes.lead, { signal });
  if (leader) logger?.info({ leader: leader.actor }, `Standing by: the mirror of ${leader.actor} leads`);
  // With `once`, the mirror waits only as long as the lease of a dead leader could last.
  const timeout = once ? (ttl + 3) * 1000 : Infinity;
  const message = 'Another mirror is keeping this prefix current. Stop it first, or compare with --check.';
  const busy = new AnnalsError('REFUSED', message);
  const leadership = await campaignWithin(registry, notes.lead, { ttl, timeout, busy, signal });
  if (leader) logger?.info({}, 'Taking over as the mirror that leads');
  return leadership;
}
