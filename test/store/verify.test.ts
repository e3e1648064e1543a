import { expect } from 'vitest';
import { packSegment } from '../../src/store/journal/format/segment.ts';
import { brief, collect, compact, test } from '../support/registry.ts';
import { keyring, observe, populate, rawOf } from './care.ts';

/** Three segments. Only the middle one knows that b changed, c went and d came. */
async function threeSegments(registry) {
  for (const name of ['a', 'b', 'c']) await registry.put(`test/${name}`, 1);
  const first = await registry.journal.flush();
  await registry.put('test/b', 2, { actor: 'editor' });
  await registry.delete('test/c');
  await registry.put('test/d', 1);
  await registry.put('test/a', 2);
  await registry.journal.flush();
  await registry.put('test/a', 3);
  await registry.journal.flush();
  const raw = rawOf(registry);
  return { raw, first, segments: await raw.list('~/segment/'), summaries: await raw.list('~/summary/') };
}

const flipped = (bytes: Buffer) => Buffer.from(bytes.map((byte, index) => (index === 10 ? byte ^ 1 : byte)));
const subjects = ({ problems }) => problems.map(({ kind, subject }) => `${kind} ${subject}`);

test('a sound registry passes, and a repair leaves it alone', async ({ open }) => {
  const registry = await open({ keyring });
  expect(await registry.verify()).toMatchObject({ ok: true, checked: { segments: 0, changes: 0, records: 0 } });
  await populate(registry);
  const before = await rawOf(registry).list();
  const progress: any[] = [];
  const report = await registry.verify({ repair: true, onProgress: (step) => progress.push(step) });
  expect(report).toMatchObject({ ok: true, problems: [], repairs: [], checked: { records: 10 } });
  expect(progress.at(-1)).toEqual({ done: report.checked.segments, total: report.checked.segments });
  expect(await rawOf(registry).list()).toEqual(before);
  await expect((await open({ readOnly: true })).verify({ repair: true })).rejects.toMatchObject({ code: 'FORBIDDEN' });
});

test('it finds nothing wrong while others write, seal and trim', async ({ open, registry }) => {
  const busy = await open();
  let writing = true;
  const work = (async () => {
    for (let n = 0; n < 60; n++) {
      const { rev } = await busy.put(`test/${n % 7}`, n);
      await (n % 25 === 24 ? busy.journal.trim(rev - 10) : busy.journal.flush());
    }
  })().finally(() => (writing = false));
  while (writing) expect((await registry.verify()).problems).toEqual([]);
  await work;
});

test.for(['damaged', 'deleted'])('a %s summary is rebuilt, and nothing is lost', async (how, { open, registry }) => {
  const { raw, summaries } = await threeSegments(registry);
  const before = await observe(registry);
  for (const { name, value } of summaries.slice(1))
    await (how === 'damaged' ? raw.put(name, flipped(value)) : raw.delete(name));
  const { ok, problems } = await registry.verify();
  expect([ok, new Set(problems.map(({ kind }) => kind))]).toEqual([false, new Set(['summary'])]);
  const { repairs, ...after } = await registry.verify({ repair: true });
  expect(after.ok).toBe(true);
  expect(repairs.filter((line) => line.startsWith('Rebuilt the summary'))).toHaveLength(2);
  expect(await observe(await open())).toEqual(before);
});

test.for(['damaged', 'gone with its summary'])(
  'a segment that is %s is an error that names it, until it is replaced by a gap',
  async (how, { open, registry, etcd }) => {
    const { raw, first, segments, summaries } = await threeSegments(registry);
    const number = summaries[1].name.split('/').at(-1)!;
    if (how === 'damaged') await raw.put(segments[1].name, flipped(segments[1].value));
    else for (const { name } of [segments[1], summaries[1]]) await raw.delete(name);
    await registry.journal.flush();
    await compact(etcd);
    const reader = await open();
    const { items } = await reader.list('test');
    const corrupt = { code: 'CORRUPT', message: expect.stringContaining(number) };
    await expect(collect(reader.history('test'))).rejects.toMatchObject(corrupt);
    await expect(collect(reader.export())).rejects.toMatchObject(corrupt);
    expect(subjects(await reader.verify())).toEqual([
      `segment ${number}`,
      'record test/b',
      'record test/d',
      'record test/c',
    ]);

    const { ok, repairs } = await registry.verify({ repair: true });
    expect(ok).toBe(true);
    expect(repairs.join('\n')).toMatch(new RegExp(`segment ${number} by a gap[^]*write of test/b[^]*delete of test/c`));
    const history = (await collect(reader.history('test', { since: first }))) as any[];
    expect(brief(history)).toEqual(['update test/b', 'create test/d', 'delete test/c', 'gap', 'update test/a']);
    expect(history[0]).toMatchObject({ rev: items[1].rev, value: 2, previous: 1, actor: 'editor', inferred: true });
    expect(await collect(reader.history('test', { after: history[0].cursor }))).toEqual(history.slice(1));
    expect((await reader.list('test')).items).toEqual(items);
    expect(await reader.get('test/a', { rev: history[3].rev })).toMatchObject({ value: 2 });
    for (const across of [reader.list('test', { rev: first }), reader.diff('test', { from: first })].map((read) =>
      read.catch((e) => e),
    )) {
      expect(await across).toMatchObject({ code: 'HISTORY_GONE' });
    }
    await registry.journal.trim(history.at(-1).rev);
    expect(await reader.verify()).toMatchObject({ ok: true });
  },
);

test.for(['damaged', 'gone with its summary'])(
  'a base that is %s is rebuilt from the state',
  async (how, { open, registry }) => {
    const { raw } = await threeSegments(registry);
    await registry.journal.trim((await registry.resolve()).rev);
    await registry.put('test/e', 1);
    await registry.journal.flush();
    const before = await observe(registry);
    const [[segment], [summary]] = [await raw.list('~/segment/'), await raw.list('~/summary/')];
    await raw.put(segment.name, 'x');
    if (how !== 'damaged') await raw.delete(summary.name);
    expect(subjects(await registry.verify()).slice(1)).toEqual(['record test/a', 'record test/b', 'record test/d']);
    expect(await registry.verify({ repair: true })).toMatchObject({ ok: true });
    expect(await observe(await open())).toEqual(before);
  },
);

test('differences that no damage explains are named, and recorded as inferred changes with a gap', async ({
  registry,
}) => {
  await threeSegments(registry);
  const { journalStore, editor } = registry.engine;
  const summary = [...(await journalStore.view()).index.find({})][1];
  const segment = await journalStore.open(summary);
  const [update, , create, rest] = await segment.revisions();
  create.changes[0].record!.bytes = Buffer.from('"other"');
  const add = [await packSegment(segment.span, [create, rest])];
  await editor.edit(() => ({ remove: [summary], add }));
  const { cursor } = await registry.resolve();

  expect((await registry.verify()).problems.map(({ message }) => message)).toEqual([
    expect.stringContaining(`test/b is at revision ${update.rev}, but the journal has it at`),
    `test/d has another value than the journal gives it at revision ${create.rev}.`,
    expect.stringContaining('test/c does not exist'),
  ]);
  expect(await registry.verify({ repair: true })).toMatchObject({ ok: true });
  expect(await collect(registry.history('test', { after: cursor }))).toMatchObject([
    { type: 'delete', key: 'test/c', previous: 1, inferred: true },
    { type: 'gap', paths: ['test/b', 'test/d', 'test/c'] },
  ]);
  expect((await collect(registry.history('test/d')))[0]).toMatchObject({ value: 1, inferred: true });
});

test.for([
  { compacted: false, told: ['create test/a', 'create test/b'] },
  { compacted: true, told: ['create test/a', 'create test/b', 'gap'] },
])(
  'a damaged outbox entry is removed (etcd compacted: $compacted)',
  async ({ compacted, told }, { registry, etcd }) => {
    await registry.put('test/a', 1);
    await registry.put('test/b', 1);
    const raw = rawOf(registry);
    const { name, key } = (await raw.list('~/outbox/')).toSorted((a, b) => a.rev - b.rev)[1];
    await raw.put(name, 'x');
    if (compacted) await compact(etcd);
    expect(subjects(await registry.verify())).toEqual([`outbox ${key}`]);
    expect(await registry.verify({ repair: true })).toMatchObject({
      ok: true,
      repairs: [expect.stringContaining(key)],
    });
    expect(brief(await collect(registry.history('test')))).toEqual(told);
  },
);

test('a damaged large value cannot be mended: it is named, left out of an export, and can be purged', async ({
  registry,
}) => {
  await registry.put('test/large', 'x'.repeat(400_000));
  const raw = rawOf(registry);
  await raw.put((await raw.list('~/value/'))[0].name, 'x');
  expect(subjects(await registry.verify({ repair: true }))).toEqual(['chunk test/large']);
  const stream = registry.export();
  await collect(stream);
  expect(stream.summary!.warnings).toEqual([expect.stringContaining('test/large')]);
  await registry.put('test/large', 'again');
  await registry.purge('test/large');
  expect(await registry.verify()).toMatchObject({ ok: true });
});
