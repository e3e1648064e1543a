import { collection, connect } from 'annals';
import { startEtcd } from 'annals/testing';

await using etcd = await startEtcd();
await using registry = await connect({ endpoints: etcd.endpoints });
await registry.put(collection.test.key('a'), 1);
console.log((await registry.list(collection.test)).items.length); // => 1
