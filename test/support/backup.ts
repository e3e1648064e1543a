import { rm } from 'node:fs/promises';
import type { Etcd } from './registry.ts';

/** Replaces the only member's data by a snapshot's, or by nothing. */
export async function replaceData(etcd: Etcd, snapshot?: string) {
  const [member] = etcd.members;
  await member.kill();
  await rm(member.dataDir, { recursive: true });
  if (snapshot) {
    const identity = [`--name=${member.name}`, `--initial-advertise-peer-urls=${member.peerUrl}`];
    const cluster = `--initial-cluster=${member.name}=${member.peerUrl}`;
    await etcd.etcdctl('snapshot', 'restore', snapshot, `--data-dir=${member.dataDir}`, cluster, ...identity);
  }
  await member.start();
}
