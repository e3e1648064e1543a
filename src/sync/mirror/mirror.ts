import { childOf, onAbort } from '../../async/abort.ts';
import { deferred } from '../../async/promises.ts';
import { backoff, pause } from '../../async/timing.ts';
import { AnnalsError, type ErrorCode, hasCode, messageOf } from '../../errors/index.ts';
import type { ClientSet } from '../../k8s/index.ts';
import { checkWhole } from '../../store/errors.ts';
import type { Leadership, Registry } from '../../store/index.ts';
import { identify } from './cluster/identity.ts';
import { notes } from './notes.ts';
import { scopeOf } from './scope.ts';
import { type Replica, Term } from './term.ts';
import type { Mirror, MirrorOptions, MirrorReport } from './types.ts';

/**
 * Keeps the registry a copy of the cluster until it is stopped. Any number of replicas may run: one leads, and its
 * writes are fenced. It outlasts outages of either side, though both must answer at the start.
 */
export function startMirror(registry: Registry, clients: ClientSet, options: MirrorOptions = {}): Mirror {
  const scope = scopeOf(options);
  checkOptions(options);
  const stop = childOf(options.signal);
  const synced = deferred<MirrorReport>();
  const done = serve({ registry, clients, scope, options, signal: stop.signal, onSynced: synced.resolve })
    .catch((error: unknown) => {
      if (!stop.signal.aborted) throw error;
    })
    .finally(() => stop.abort());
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

/** What a later term may get past. */
const PASSING: ErrorCode[] = [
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

async function serve(replica: Replica): Promise<void> {
  const { registry, clients, scope, options, signal } = replica;
  if (scope.secrets === 'encrypt' && registry.engine.context.codec.keyring.isEmpty) {
    throw new AnnalsError(
      'NO_KEY',
      'Encrypting Secrets takes a key. Run `annals keygen`, and put it in ANNALS_KEYRING.',
    );
  }
  // A standby that is pointed at the wrong cluster should say so now, not when it is needed.
  await identify(registry, clients, scope, { signal });
  for (let failures = 0; ; failures++) {
    const onSynced = (report: MirrorReport): void => {
      failures = 0;
      replica.onSynced(report);
    };
    try {
      await using leadership = await lead(replica);
      return await new Term({ ...replica, onSynced }, leadership).run();
    } catch (error) {
      if (signal.aborted || options.once || !hasCode(error, ...PASSING)) throw error;
      options.logger?.warn({}, `The mirror will start afresh. ${messageOf(error)}`);
      await pause(backoff(failures, 250, 15_000), signal);
    }
  }
}

/** Stopping withdraws a candidate. A leader resigns only after its last write, so the leadership has its own signal. */
async function lead({ registry, options, signal }: Replica): Promise<Leadership> {
  const { ttl = 10, once, logger } = options;
  const leader = await registry.notes.get<{ actor: string }>(notes.lead, { signal });
  if (leader) logger?.info({ leader: leader.actor }, `Standing by: the mirror of ${leader.actor} leads`);
  const candidacy = new AbortController();
  const release = onAbort(signal, () => candidacy.abort(signal.reason));
  // A single sync waits for as long as the lease of a dead leader could last.
  const busy = 'Another mirror is keeping this prefix current. Stop it first, or compare with --check.';
  const patience = once && setTimeout(() => candidacy.abort(new AnnalsError('REFUSED', busy)), (ttl + 3) * 1000);
  try {
    const leadership = await registry.notes.campaign(notes.lead, { ttl, signal: candidacy.signal });
    if (leader) logger?.info({}, 'Taking over as the mirror that leads');
    return leadership;
  } finally {
    release();
    if (patience) clearTimeout(patience);
  }
}
