// What etcd can do when the client does nothing else. These are the limits that Annals's writes are set against.
import type { Etcd3 } from 'etcd3';
import { inParallel } from './harness.ts';

/** The most that etcd takes through this client: bare puts, 128 to a transaction, two in flight. */
export function barePuts(plain: Etcd3, paths: string[], values: unknown[]): Promise<void> {
  const put = (index: number) => ({
    request_put: { key: Buffer.from(paths[index]!), value: Buffer.from(JSON.stringify(values[index])) },
  });
  const send = (batch: number) => {
    const length = Math.min(128, paths.length - batch * 128);
    return plain.kv.txn({ success: Array.from({ length }, (_, offset) => put(batch * 128 + offset)) });
  };
  return inParallel(Math.ceil(paths.length / 128), send, 2);
}

/** What etcd is asked for a lone write, with nothing else done: two comparisons, the record, the outbox, head and lane. */
export function bareBatch(plain: Etcd3, name: string, value: unknown): Promise<unknown> {
  const bytes = Buffer.from(JSON.stringify(value));
  const put = (key: string, content: Buffer) => ({
    request_put: { key: Buffer.from(`/limit/${key}`), value: content },
  });
  const id = Buffer.from(name);
  return plain.kv.txn({
    compare: ['format', 'absent'].map((key) => ({ key: Buffer.from(`/limit/${key}`), version: 0 })),
    success: [put(`item/${name}`, bytes), put(`outbox/${name}`, bytes), put('head', id), put('lane', id)],
  });
}
