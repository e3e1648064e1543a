import { AnnalsError } from '../../../errors/index.ts';
import type { Check } from '../etcd/types.ts';
import type { Fence } from '../options.ts';

/** The check that holds for as long as the fence's leadership does. */
export function fenceCheck({ key, lease }: Fence): Check {
  if (typeof key !== 'string' || key === '' || typeof lease !== 'string' || !/^[1-9]\d{0,18}$/.test(lease)) {
    throw new AnnalsError('INVALID', 'fence must be the `fence` of what campaign or lock gave.');
  }
  return { key, is: 'lease', value: lease };
}
