import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { AnnalsError } from '../../errors/index.ts';
import { findProgram } from '../binaries/find.ts';
import { workDirectory } from '../system/directory.ts';
import { freePorts, isFree, LOOPBACK, retryOnPortClash } from '../system/ports.ts';
import { run } from '../system/run.ts';
import { Teardown } from '../system/teardown.ts';
import { clientTlsFlags, etcdEnvironment } from './flags.ts';
import { EtcdProcess, type MemberAddress } from './member.ts';
import type { EtcdOptions, LocalEtcd } from './types.ts';

/**
 * Starts etcd as child processes on free loopback ports, installing it first if need be, and resolves once every
 * member serves clients. The members end with this process, even if it crashes.
 */
export async function startEtcd(options: EtcdOptions = {}): Promise<LocalEtcd> {
  const program = await findProgram('etcd', { signal: options.signal });
  const attempt = async (teardown: Teardown): Promise<LocalEtcd> => {
    const directory = await workDirectory(options.dataDir, 'etcd');
    teardown.add(() => directory.release());
    const addresses = await chooseAddresses(directory.path, options);
    const members = addresses.map((address) => new EtcdProcess(program, address, addresses, options));
    teardown.add(() => Promise.all(members.map((member) => member.stop({ gently: options.dataDir !== undefined }))));
    await Promise.all(members.map((member) => member.start(options.signal)));
    return {
      ...controlsOf(members, options),
      dataDir: directory.path,
      stop: teardown.run,
      [Symbol.asyncDispose]: teardown.run,
    };
  };
  return retryOnPortClash(() => Teardown.guarding(attempt));
}

function controlsOf(
  members: EtcdProcess[],
  options: EtcdOptions,
): Pick<LocalEtcd, 'endpoints' | 'members' | 'etcdctl' | 'restart'> {
  return {
    endpoints: members.map((member) => member.endpoint),
    members,
    async etcdctl(...args) {
      const answering = members.filter((member) => member.answers);
      const endpoints = (answering.length > 0 ? answering : members).map((member) => member.endpoint);
      const flags = [`--endpoints=${endpoints.join(',')}`, '--dial-timeout=30s', '--command-timeout=60s'];
      return run(await findProgram('etcdctl'), [...flags, ...clientTlsFlags(options), ...args], {
        env: etcdEnvironment(),
      });
    },
    async restart() {
      await Promise.all(members.map((member) => member.kill()));
      await Promise.all(members.map((member) => member.start()));
    },
  };
}

async function chooseAddresses(directory: string, options: EtcdOptions): Promise<MemberAddress[]> {
  const { members = 1, tls, advertisePeer } = options;
  const ports = await choosePorts(directory, members);
  const addresses = Array.from({ length: members }, async (_, index): Promise<MemberAddress> => {
    const peerUrl = `http://${LOOPBACK}:${ports[2 * index + 1]}`;
    return {
      name: `member-${index}`,
      endpoint: `${tls ? 'https' : 'http'}://${LOOPBACK}:${ports[2 * index]}`,
      peerUrl,
      advertisedUrl: await advertisePeer?.(peerUrl),
      dataDir: join(directory, `member-${index}`),
    };
  });
  return Promise.all(addresses);
}

/** Existing data gets its earlier ports, so that clients find it again and members recognise their peers. */
async function choosePorts(directory: string, members: number): Promise<number[]> {
  const file = join(directory, 'ports');
  const previous = (await readFile(file, 'utf8').catch(() => '')).match(/\d+/g)?.map(Number);
  if (previous) {
    if (previous.length !== 2 * members) {
      const message = `${directory} holds a cluster of ${previous.length / 2}, not ${members}. Use another directory.`;
      throw new AnnalsError('INVALID', message);
    }
    if (members > 1 || (await Promise.all(previous.map(isFree))).every(Boolean)) return previous;
  }
  const ports = await freePorts(2 * members);
  await writeFile(file, `${ports.join(' ')}\n`);
  return ports;
}
