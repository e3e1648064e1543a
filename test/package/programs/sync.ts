import { connect } from 'annals';
import { createClientSet } from 'annals/k8s';
import { apply, parseManifests } from 'annals/sync';

await using registry = await connect();
using clients = await createClientSet();
const manifests = parseManifests('{ apiVersion: v1, kind: ConfigMap, metadata: { name: packaged } }');
const { release, objects } = await apply(registry, clients, { set: 'packaged', namespace: 'shop', manifests });
console.log(release, objects[0]?.action); // => 1 created
