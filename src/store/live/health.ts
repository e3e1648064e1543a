import { Observable, ReplaySubject, share } from 'rxjs';
import { childOf, onAbort, pause } from '../../async/index.ts';
import { messageOf } from '../../errors/index.ts';
import type { Staleness } from '../../events/index.ts';
import { deepFreeze } from '../core/codec/json.ts';
import { ATTEMPT_MS } from '../core/etcd/client.ts';
import { BusyError } from '../core/etcd/connection.ts';
import type { CoreParts } from '../core/parts.ts';
import { readStaleness } from '../core/sources.ts';

type Needs = Pick<CoreParts, 'etcd' | 'layout' | 'catalog' | 'closing'>;

const PROBE_EVERY_MS = 1500;
const PROBE_AGAIN_MS = 250;

/** Whether what this process sees is current. */
export interface ConnectionStatus {
  /** `stale`: etcd is not answering, so watches and views may be behind. */
  state: 'live' | 'stale';
  since: string;
  reason?: string;
  /** Mirrored collections whose mirror is behind or dead, as last learnt. */
  stale: Staleness[];
}

/**
 * Probes etcd while anyone listens. A probe that fails gives up the connection, which is also what moves watches off a
 * member that has gone silent.
 */
export function monitorHealth(parts: Needs): Observable<ConnectionStatus> {
  const { etcd, closing } = parts;
  return new Observable<ConnectionStatus>((subscriber) => {
    const stop = childOf(closing);
    let last: ConnectionStatus | undefined;
    const report = (state: ConnectionStatus['state'], stale: Staleness[], reason?: string): void => {
      if (last?.state === state && JSON.stringify(last.stale) === JSON.stringify(stale)) return;
      const since = last?.state === state ? last.since : new Date().toISOString();
      subscriber.next((last = deepFreeze({ state, since, ...(reason && { reason }), stale })));
    };
    const failed = (error: unknown): void => {
      if (last && error instanceof BusyError) return;
      if (!stop.signal.aborted) report('stale', last?.stale ?? [], messageOf(error));
    };
    const probe = async (): Promise<void> => {
      while (!stop.signal.aborted) {
        await readStaleness(parts, { timeout: ATTEMPT_MS, signal: stop.signal }).then(
          (stale) => report('live', stale),
          failed,
        );
        await pause(last?.state === 'live' ? PROBE_EVERY_MS : PROBE_AGAIN_MS, stop.signal);
      }
    };
    subscriber.add(etcd.faults$.subscribe(failed));
    subscriber.add(() => stop.abort());
    onAbort(stop.signal, () => subscriber.complete());
    void probe();
  }).pipe(share({ connector: () => new ReplaySubject(1) }));
}
