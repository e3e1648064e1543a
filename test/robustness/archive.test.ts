import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isChange, recoverRegistry, type Registry } from 'annals';
import { expect } from 'vitest';
import {
  filesIn,
  foldersHolding,
  manifestOf,
  moveToArchive,
  shipFile,
  test,
  upkeepOf,
} from '../store/archive/support.ts';
import { datedAt, HOUR, raw } from '../store/journal/support.ts';
import { replaceData } from '../support/backup.ts';
import { Child } from '../support/child.ts';
import { cliPath } from '../support/cli.ts';
import { collect } from '../support/registry.ts';
import { bundle } from './processes.ts';
import { Random } from './random.ts';
import { isLong, seed } from './settings.ts';

const say = isLong ? console.log : () => {};
const timeout = isLong ? 3_600_000 : 180_000;

/** A write that was acknowledged. A delete has no value. */
interface Write {
  key: string;
  rev: number;
  value?: unknown;
}

const byRev = (writes: readonly Write[]) => writes.toSorted((a, b) => a.rev - b.rev);

async function historyOf(registry: Registry, options = {}): Promise<Write[]> {
  const events = await collect(registry.history('test', options));
  return events.filter(isChange).map(({ key, rev, value }: any) => ({ key, rev, value }));
}

/** Requires history and the state at a revision to be what the recorded writes make them. */
async function expectTruthAt(registry: Registry, truth: readonly Write[], rev: number) {
  const last = new Map(byRev(truth).flatMap((write) => (write.rev <= rev ? [[write.key, write]] : [])));
  const { items } = await registry.list('test', { rev });
  const found = byRev(items.map((item) => ({ key: item.key, rev: item.rev, value: item.value })));
  expect(found, `the state at ${rev}`).toEqual(byRev([...last.values()].filter(({ value }) => value !== undefined)));
  const later = byRev(truth).filter((write) => write.rev > rev);
  const span = { since: rev, until: later.at(-1)?.rev ?? rev };
  expect(await historyOf(registry, span), `the history after ${rev}`).toEqual(later);
  expect(await historyOf(registry, { ...span, reverse: true })).toEqual(later.toReversed());
}

test(
  `the shipper is killed at every step of a round (seed ${seed})`,
  { timeout },
  async ({ open, etcd, directory: parent, prefix: stem }) => {
    // The command's package.json goes beside the bundle, and then says where the encoder's thread is.
    await cliPath();
    const script = await bundle('shipper-process');

    /** Prepares a round that ships, merges, drops and sweeps, and runs it. It gives the steps of a round that ended. */
    async function killAfter(dieAfter: number) {
      const [prefix, directory] = [`${stem}-${dieAfter}`, join(parent, String(dieAfter))];
      const writer = await open({ prefix });
      const truth: Write[] = [];
      await writer.journal.setArchive(directory);
      for (const [value, hours] of [72, 48, 3, 2, 1].entries()) {
        const key = `test/${value % 2}`;
        truth.push({
          key,
          value,
          rev: (await datedAt(writer, Date.now() - hours * HOUR, () => writer.put(key, value))).rev,
        });
        if (value === 2 || value === 3) await shipFile(writer);
      }
      await writer.journal.setRetention({ maxAge: 86_400, maxBytes: 1 });
      const settings = JSON.stringify({ endpoints: etcd.endpoints, prefix, directory, dieAfter });
      const { signal, stdout, stderr } = await new Child(process.execPath, [script, settings]).exited;
      expect({ signal, stderr }, `step ${dieAfter}`).toEqual({ signal: dieAfter > 0 ? 'SIGKILL' : null, stderr: '' });

      const oldest = truth[2].rev - 1;
      await raw(writer).compact();
      await using reader = await open({ prefix, readOnly: true });
      await expectTruthAt(reader, truth, oldest);
      expect((await reader.verify()).problems, `step ${dieAfter}`).toEqual([]);
      await recoverRegistry(directory, { endpoints: etcd.endpoints, prefix: `${prefix}-copy` });
      await using copy = await open({ prefix: `${prefix}-copy`, readOnly: true });
      const { rev: recoveredThrough } = (await copy.journal.status()).archive!.newest;
      await expectTruthAt(
        copy,
        truth.filter(({ rev }) => rev <= recoveredThrough),
        oldest,
      );

      // The next round finishes the work in the same timeline, and leaves no file that is not in use.
      await moveToArchive(writer, etcd);
      expect(await historyOf(writer)).toEqual(truth.slice(2));
      await expectTruthAt(writer, truth, oldest);
      const { committer } = (await upkeepOf(writer)).parts;
      const inUse = await committer.run({}, ({ contents, manifest }) => collect(contents.names(manifest)));
      const files = (await filesIn(join(directory, 'timelines'))).filter((path) => !/commits\/\d+\.json$/.test(path));
      expect(files, `the manifest and its files, after step ${dieAfter}`).toHaveLength(1 + inUse.length);
      expect(await manifestOf(writer)).toMatchObject({ snapshots: [{ rev: oldest }], lost: [] });
      await writer.close();
      return Number(stdout);
    }

    const steps = await killAfter(0);
    expect(steps).toBeGreaterThan(25);
    const stride = isLong ? 1 : 15;
    for (let step = 1 + (seed % stride); step < steps; step += stride) {
      await killAfter(step);
      say(`killed after step ${step} of ${steps}`);
    }
  },
);

test(
  `nothing is lost or leaked under two shippers, flushes, purges and restores (seed ${seed})`,
  { timeout },
  async ({ open, etcd, directory }) => {
    const random = new Random(seed);
    const [lives, rounds] = isLong ? [6, 8] : [2, 2];
    let truth: Write[] = [];
    let written = 0;

    /** Works on the registry from six connections at once, until the shippers, the flusher and the purger have done their rounds. */
    async function work() {
      const connections = await Promise.all(Array.from({ length: 6 }, () => open()));
      const [writer, reader, purger, flusher, ...shippers] = connections;
      let isDone = false;
      const inRounds = async (step: () => Promise<unknown>) => {
        for (let round = 0; round < rounds; round++) await step();
      };
      const untilDone = async (step: () => Promise<unknown>, thinkMs: number) => {
        // oxlint-disable-next-line no-unmodified-loop-condition -- the end of the rounds sets it
        for (; !isDone; await sleep(thinkMs)) await step();
      };
      const write = async () => {
        const key = `test/${random.between(0, 12)}`;
        const isDelete =
          random.between(0, 5) === 0 && truth.findLast((known) => known.key === key)?.value !== undefined;
        const value = isDelete ? undefined : `${written++}`.padEnd(random.between(0, 200) === 0 ? 270_000 : 0);
        const { rev } = (await (isDelete ? writer.delete(key) : writer.put(key, value)))!;
        truth.push({ key, rev, value });
        if (random.between(0, 20) === 0) await raw(writer).compact();
      };
      const read = async () => {
        const known = [...truth];
        await expectTruthAt(reader, known, random.pick(known).rev);
      };
      const purge = async () => {
        await purger.put('service/shop/db', { metadata: { name: 'db' }, spec: { password: `hunter-${written}` } });
        await shipFile(purger);
        await purger.delete('service/shop/db');
        await purger.purge('service');
        expect(JSON.stringify(await collect(reader.history('service')))).not.toContain('hunter');
        say(`seed ${seed}: ${truth.length} writes`);
      };
      const ship = async (shipper: Registry) => {
        await (await upkeepOf(shipper)).round({ isAskedFor: false });
        await shipper.journal.keep({});
      };
      while (truth.length === 0) await write();
      const upkeep = [purge, () => flusher.journal.archive(), ...shippers.map((one) => () => ship(one))].map(inRounds);
      void Promise.allSettled(upkeep).then(() => (isDone = true));
      const outcomes = await Promise.allSettled([...upkeep, untilDone(write, 40), untilDone(read, 400)]);
      for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
      const { timeline } = (await writer.journal.status()).archive!;
      expect(await foldersHolding(join(directory, 'timelines', timeline), 'hunter')).toEqual([]);
      await Promise.all(connections.map((connection) => connection.close()));
      return timeline;
    }

    const admin = await open();
    await admin.journal.setRetention({ maxBytes: 1 });
    await admin.journal.setArchive(directory);
    const timelines = new Set<string>();
    for (let life = 1; life <= lives; life++) {
      timelines.add(await work());
      if (life === lives) break;
      await etcd.etcdctl('snapshot', 'save', `${directory}.db`);
      const backedUp = [...truth];
      await admin.put('test/0', 'lost with the restore');
      await moveToArchive(admin, etcd);
      await replaceData(etcd, `${directory}.db`);
      truth = backedUp;
    }
    expect(timelines.size).toBe(lives);
    const registry = await open();
    await moveToArchive(registry, etcd);
    await expectTruthAt(registry, truth, 0);
    expect((await registry.verify()).problems).toEqual([]);
  },
);
