import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { startEtcd } from 'annals/testing';
import { expect, test } from 'vitest';
import { findProgram } from '../../src/local/binaries/find.ts';
import { EtcdProcess } from '../../src/local/etcd/member.ts';
import { freePorts } from '../../src/local/system/ports.ts';
import { collect, type Etcd } from '../support/registry.ts';
import { connectTo } from './care.ts';
import { codeOf } from './faults.ts';

const MiB = 2 ** 20;

async function addLearner(etcd: Etcd, quotaBytes?: number) {
  const [endpoint, peerUrl] = (await freePorts(2)).map((port) => `http://127.0.0.1:${port}`);
  const added = await etcd.etcdctl('member', 'add', 'learner', '--learner', `--peer-urls=${peerUrl}`);
  const address = { name: 'learner', endpoint, peerUrl, dataDir: join(etcd.dataDir, 'learner') };
  const options = { quotaBytes, args: ['--initial-cluster-state=existing'] };
  const learner = new EtcdProcess(await findProgram('etcd'), address, [...etcd.members, address], options);
  await learner.start();
  const id = /Member +(\w+) added/.exec(added)![1];
  return { id, endpoint, [Symbol.asyncDispose]: () => learner.stop({ gently: false }) };
}

/**
 * Overwrites a key outside the registry until etcd is full. Compaction can free all of that space. The values are
 * small because the members' files differ by a few values, and a learner's must end up near its quota too.
 */
async function fill(registry) {
  const { etcd } = registry.engine;
  for (let count = 0; count < 500; count++) {
    const code = await codeOf(etcd.txn({ success: [{ put: 'filler', value: randomBytes(MiB / 16) }] }));
    if (code === 'NO_SPACE') return;
    // etcd counts only what it has committed, and this call makes it commit.
    await etcd.call('Maintenance', 'hash', {});
  }
  throw new Error('etcd did not fill up');
}

test('compact passes over a learner, and clears the alarm', async () => {
  await using etcd = await startEtcd({ quotaBytes: 4 * MiB });
  await using learner = await addLearner(etcd);
  await using registry = await connectTo({ endpoints: [learner.endpoint, ...etcd.endpoints] });
  await registry.put('test/a', 1);
  await fill(registry);
  const report = await registry.compact();
  expect(report).toMatchObject({ alarmCleared: true, defragmented: [etcd.members[0].name], warnings: [] });
  expect(report.bytesAfter).toBeLessThan(MiB);
  expect(await codeOf(registry.put('test/a', 2))).toBe('ok');
  const { members, alarms } = (await registry.status()).etcd;
  expect(alarms).toEqual([]);
  expect(members.filter((member) => member.learner)).toMatchObject([{ id: learner.id, name: 'learner' }]);
});

test.for([4 * MiB, undefined])('a full learner is named with the way out, beside a quota of %s', async (quotaBytes) => {
  await using etcd = await startEtcd({ quotaBytes });
  await using learner = await addLearner(etcd, 4 * MiB);
  await using registry = await connectTo(etcd);
  await registry.put('test/a', 1);
  await fill(registry);
  const wayOut = `etcdctl member remove ${learner.id}`;
  // The learner raises its alarm a moment after the next write, so compact may or may not have finished by then.
  const said = await registry.compact({ keepHistory: false }).then(
    ({ warnings }) => warnings.join(),
    ({ message }) => message,
  );
  expect(said).toContain(wayOut);
  expect((await registry.status()).warnings.join()).toContain(wayOut);

  await etcd.etcdctl('member', 'remove', learner.id);
  expect((await registry.compact()).warnings).toEqual([]);
  await registry.put('test/a', 2);
  expect(await collect(registry.history('test/a'))).toMatchObject([{ value: 1 }, { value: 2 }]);
});

test('the documented role gets no warning, though a learner refuses its login', async () => {
  await using etcd = await startEtcd({ autoCompaction: '5m', args: ['--bcrypt-cost=4'] });
  await using learner = await addLearner(etcd);
  const setUp = [
    'user add root:root',
    'user grant-role root root',
    'role add annals',
    'role grant-permission annals --prefix readwrite /annals/',
    'user add checkout:secret',
    'user grant-role checkout annals',
    'auth enable',
  ];
  for (const command of setUp) await etcd.etcdctl(...command.split(' '));
  const auth = { username: 'checkout', password: 'secret' };
  await using registry = await connectTo({ endpoints: [learner.endpoint, ...etcd.endpoints] }, { auth });
  await registry.put('test/a', 1);
  const status = await registry.status();
  expect(status.warnings).toEqual([]);
  expect(status.etcd.members.find(({ leader }) => leader)?.name).toBe(etcd.members[0].name);
  expect(status.etcd.members.find((member) => member.learner)?.id).toBe(learner.id);
  await expect(registry.compact()).rejects.toThrow("etcd's root role");
});
