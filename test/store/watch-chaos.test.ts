import { defineCollection, isChange } from 'annals';
import fc from 'fast-check';
import { expect } from 'vitest';
import { z } from 'zod';
import { startProxy } from '../support/proxy.ts';
import { collect, compact, record, test } from '../support/registry.ts';

const cells = defineCollection('cell', { segments: ['row', 'name'], schema: z.number() });
const sums = defineCollection('sum', { segments: ['name'], schema: z.number() });
const STEPS = [
  'write',
  'write',
  'write',
  'write',
  'other',
  'gap',
  'cut',
  'outage',
  'resume',
  'seal',
  'compact',
  'join',
];
const write = fc.record({ row: fc.constantFrom('a', 'b'), name: fc.constantFrom('x', 'y', 'z'), value: fc.nat(5) });
const step = fc.record({ kind: fc.constantFrom(...STEPS), writes: fc.array(write, { minLength: 1, maxLength: 3 }) });

test.for([1, 2, 3])(
  'watches, a view and a projection agree with history after any faults, seed %i',
  async (seed, { open, etcd }) => {
    await using proxy = await startProxy(etcd.endpoints[0]);
    const [writer, reader] = [await open({ keeper: seed % 2 === 0 }), await open({ endpoints: [proxy.endpoint] })];
    const { rev } = await writer.put(cells.key('a', 'x'), 0);
    const selections = [cells, cells.filter('a'), cells.key('b', 'y')];
    const watches = await Promise.all(
      selections.map(async (selection) => ({ selection, events: await record(reader.watch(selection, { rev })) })),
    );
    using view = await reader.view(cells, { where: (value) => value > 2 });
    const projection = await reader.project(
      'sum',
      cells,
      async (event, output) => {
        if (!isChange(event)) return;
        const sum = (await output.get(sums.key('all')))?.value ?? 0;
        output.put(sums.key('all'), sum + (event.value ?? 0) - (event.previous ?? 0));
      },
      { into: sums, checkpointInterval: 50, maxBackoff: 200, ttl: 4 },
    );

    for (const { kind, writes } of fc.sample(step, { seed, numRuns: 120 })) {
      if (kind === 'other') await writer.put('test/other', 1);
      else if (kind === 'seal') await writer.journal.flush();
      else if (kind === 'compact') await compact(etcd);
      else if (kind === 'cut') void proxy.cutAfterReplyBytes(writes[0].value * 200);
      else if (kind === 'outage') {
        proxy.refuse();
        proxy.cut();
      } else if (kind === 'resume') {
        proxy.resume();
        await view.caughtUp();
      } else if (kind === 'join') {
        proxy.resume();
        const { selection, events } = watches[writes[0].value % watches.length];
        const taken = events.slice(0, events.length >> 1);
        const rest = await record(reader.watch(selection, taken.length > 0 ? { after: taken.at(-1).cursor } : { rev }));
        watches.push({
          selection,
          get events() {
            return [...taken, ...rest];
          },
        });
      } else {
        await writer.transaction((tx) => {
          for (const { row, name, value } of writes) {
            if (value === 0) tx.delete(cells.key(row, name), { force: true });
            else tx.put(cells.key(row, name), value);
          }
          const now = new Date().toISOString();
          if (kind === 'gap') tx.gap({ paths: [`cell/${writes[0].row}`], from: now, to: now, reason: 'trial' });
        });
      }
    }
    proxy.resume();

    for (const watch of watches) {
      const history = await collect(writer.history(watch.selection, { since: rev }));
      expect(history.length).toBeGreaterThan(0);
      await expect.poll(() => watch.events).toEqual(history);
    }
    const { items } = await writer.list(cells);
    await Promise.all([view.caughtUp(), projection.caughtUp()]);
    expect(view.list()).toEqual(items.filter(({ value }) => value > 2));
    expect((await writer.get(sums.key('all')))?.value).toBe(items.reduce((sum, { value }) => sum + value, 0));
    await reader.close();
  },
);
