// Takes no event until another subscriber has seen test/end. Prints the memory that this cost, and what it then gets.
import { connect } from 'annals';

async function megabytesHeld() {
  for (let round = 0; round < 3; round++) await new Promise((resolve) => setImmediate(() => resolve(globalThis.gc!())));
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return (heapUsed + arrayBuffers) / 2 ** 20;
}

await using registry = await connect({ keeper: false, connectTimeout: 20_000 });
const [slow, fast] = [registry.watch('test'), registry.watch('test')];
const [slowEvents, fastEvents] = [slow[Symbol.asyncIterator](), fast[Symbol.asyncIterator]()];
await Promise.all([slow.ready, fast.ready]);
const before = await megabytesHeld();
await registry.notes.set('watching', true);
for await (const event of fastEvents) if (event.type === 'create' && event.name === 'end') break;
const megabytes = (await megabytesHeld()) - before;

const counts: number[] = [];
for await (const event of slowEvents as AsyncIterable<any>) {
  counts.push(event.value.count);
  if (event.name === 'end') break;
}
console.log(JSON.stringify({ megabytes, counts }));
