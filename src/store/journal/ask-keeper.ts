import type { Context } from '../context.ts';
import type { Check } from '../etcd/types.ts';
import { KEEPER } from '../layout.ts';

/** Asks the keeper to seal now, and then to look after etcd's space. False if there is no keeper. */
export async function askKeeperToSeal({ etcd, layout, ownCommits }: Context, signal?: AbortSignal): Promise<boolean> {
  const checks: Check[] = [{ key: layout.notes + KEEPER, is: 'present' }];
  const asked = await etcd.txn({ checks, success: [{ put: layout.flush, value: Buffer.alloc(0) }] }, { signal });
  if (asked.succeeded) ownCommits.add(asked.rev, { flush: true });
  return asked.succeeded;
}
