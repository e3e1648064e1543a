// A replica in a process of its own, to be paused and killed. It mirrors the ConfigMaps of one namespace.
import { connect } from '../../../src/index.ts';
import { createClientSet } from '../../../src/k8s/index.ts';
import { startMirror } from '../../../src/sync/index.ts';
import { only } from './scope.ts';

const say = (_: object, message: string) => console.log(message);
const mirror = startMirror(await connect({ connectTimeout: 30_000, keeper: false }), await createClientSet(), {
  ...only('configmaps'),
  namespaces: process.argv.slice(2),
  ttl: 4,
  logger: { debug: say, info: say, warn: say, error: say },
});
await mirror.synced;
console.log('synced');
await mirror.done;
