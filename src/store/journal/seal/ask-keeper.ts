import type { Check } from '../../core/etcd/types.ts';
import { KEEPER } from '../../core/layout.ts';
import type { JournalParts } from './parts.ts';

type Needs = Pick<JournalParts, 'etcd' | 'layout' | 'ownCommits'>;

/** Asks the keeper to seal now, and then to look after etcd's space. False if there is no keeper. */
export async function askKeeperToSeal({ etcd, layout, ownCommits }: Needs, signal?: AbortSignal): Promise<boolean> {
  const checks: Check[] = [{ key: layout.notes + KEEPER, is: 'present' }];
  const asked = await etcd.txn({ checks, success: [{ put: layout.flush, value: Buffer.alloc(0) }] }, { signal });
  if (asked.succeeded) ownCommits.add(asked.rev, { flush: true });
  return asked.succeeded;
}
