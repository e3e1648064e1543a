import { createClientSet, createWaiter, readinessWait } from 'annals/k8s';

using clients = await createClientSet();
const web = await clients.dynamic().resource('deployment', 'shop').get('web');
const [result] = await createWaiter(clients).wait({ resources: [web], condition: readinessWait() });
console.log(web.metadata.name, result?.state); // => web met
