// Runs one round of the archive's upkeep, and kills itself just after its Nth write to etcd or to the archive. A kill
// before a read leaves the same behind as a kill after the last write, so these are all the steps that there are.
import { connect } from 'annals';

const { endpoints, prefix, directory, dieAfter } = JSON.parse(process.argv[2]);
await using registry = await connect({ endpoints, prefix, keeper: false, connectTimeout: 20_000 });
const { parts } = (await registry.engine.upkeep()) as any;
let steps = 0;

function count(target: object, method: string, isWrite: (...args: any[]) => boolean = () => true) {
  const original = target[method].bind(target);
  target[method] = async (...args: unknown[]) => {
    const result = await original(...args);
    if (isWrite(...args) && ++steps === dieAfter) process.kill(process.pid, 'SIGKILL');
    return result;
  };
}

const bucket = await parts.buckets.open(directory);
for (const method of ['create', 'copy', 'delete']) count(bucket, method);
count(parts.encoder, 'run');
count(parts.etcd, 'txn', ({ success }) => success.some((op) => 'put' in op || 'delete' in op));
await registry.journal.archive();
console.log(steps);
