export { startControlPlane } from './local/cluster/start.ts';
export type { ControlPlane, ControlPlaneOptions, UserAccess, StaticUser } from './local/cluster/types.ts';
export { startEtcd } from './local/etcd/start.ts';
export type { EtcdMember, EtcdOptions, EtcdTls, LocalEtcd } from './local/etcd/types.ts';
export { startS3 } from './local/s3/start.ts';
export type { LocalS3, S3Environment, S3Options } from './local/s3/types.ts';
export { FakeWaiter } from './k8s/wait/fake-waiter.ts';
