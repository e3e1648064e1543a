import { startEtcd } from 'annals/testing';

const etcd = await startEtcd();
etcd.members[0]!.freeze();
console.log('ready');
