import { randomBytes } from 'node:crypto';
import type { ServiceError } from '@grpc/grpc-js';
import { messageOf } from '../../../errors/index.ts';
import type { TimeLimits, Etcd } from './client.ts';
import { isFault, translate, unavailable } from './errors.ts';

/** Grants a lease. We choose its id, so that a resend after a lost reply does not make a second one. */
export async function grantLease(etcd: Etcd, seconds: number, timing?: TimeLimits): Promise<string> {
  const id = ((randomBytes(8).readBigUInt64BE() >> 1n) | 1n).toString();
  try {
    await etcd.call('Lease', 'leaseGrant', { ID: id, TTL: seconds }, timing);
  } catch (error) {
    if (!messageOf(error).includes('lease already exists')) throw error;
  }
  return id;
}

/** Ends a lease, which deletes its keys. It is no error if the lease has ended already. */
export async function revokeLease(etcd: Etcd, id: string, timing?: TimeLimits): Promise<void> {
  try {
    await etcd.call('Lease', 'leaseRevoke', { ID: id }, timing);
  } catch (error) {
    if (!isFault(error, 'lease')) throw error;
  }
}

/** Renews a lease, with one try. False if it has ended. */
export function renewLease(etcd: Etcd, id: string, timeout: number): Promise<boolean> {
  return etcd.once(async (connection) => {
    const stream = await connection.stream('Lease', 'leaseKeepAlive');
    let timer: NodeJS.Timeout | undefined;
    try {
      return await new Promise<boolean>((resolve, reject) => {
        timer = setTimeout(reject, timeout, unavailable('uncertain', connection.endpoint, 'it did not answer in time'));
        stream.on('data', (reply: { TTL: string }) => resolve(Number(reply.TTL) > 0));
        stream.on('error', (error: ServiceError) => reject(translate(error, connection.endpoint)));
        stream.write({ ID: id });
      });
    } catch (error) {
      if (isFault(error, 'token')) connection.forgetToken();
      throw error;
    } finally {
      clearTimeout(timer);
      stream.cancel();
    }
  });
}
