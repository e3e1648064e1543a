// Prints the user that the cluster of the given kubeconfig takes this program for.
import { createClientSet } from 'annals/k8s';
import { userOf } from '../who-am-i.ts';

using clients = await createClientSet({ kubeconfig: process.argv[2] });
console.log(`user ${await userOf(clients)}`);
