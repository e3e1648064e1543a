import { randomBytes } from 'node:crypto';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { importRegistry } from 'annals';
import { startEtcd } from 'annals/testing';
import fc from 'fast-check';
import { describe, expect } from 'vitest';
import { MOST_LINE_CHARACTERS, parseExport } from '../../src/store/admin/transfer/parse.ts';
import { brief, collect, compact, record, test as base } from '../support/registry.ts';
import { connectTo, keyring, observe, populate, rawOf } from './care.ts';

const exported = async (registry, options = {}) => (await collect<string>(registry.export(options))).join('');

const historyIn = (text: string) => text.split('\n').filter((line) => /^{"type":"(revision|change)"/.test(line));

const test = base.extend<{ source: any; copy: any }>({
  source: async ({ open }, use) => use(await open({ keyring })),
  copy: ({ etcd, prefix, open }, use) => {
    const options = { endpoints: etcd.endpoints, prefix: `${prefix}-copy`, connectTimeout: 20_000 };
    return use({
      import: (text, more = {}) => importRegistry(Readable.from([text]), { ...options, ...more }),
      open: () => open({ ...options, keyring }),
    });
  },
});

/** Enough for several segments, and for progress in between. */
const bulk = (registry, count = 400) =>
  Promise.all(
    Array.from({ length: count }, (_, n) => registry.put(`test/bulk-${n}`, randomBytes(4000).toString('hex'))),
  );

/** Aborts once this share of the file has been written. */
function interruptedAt(share) {
  const stop = new AbortController();
  const onProgress = ({ phase, done, total }) =>
    phase === 'writing' && done > total * share && stop.abort(new Error('stopped'));
  return { signal: stop.signal, onProgress };
}

describe('export and import', () => {
  test('an imported record is the previous value of its next change, also once segments are merged', async ({
    source,
    copy,
  }) => {
    await source.put('test/a', 'imported');
    await copy.import(await exported(source));
    const target = await copy.open();
    await target.put('test/a', 'changed');
    await bulk(target, 100);
    await target.journal.flush();
    expect(await target.journal.status()).toMatchObject({ segments: 1 });
    const events = await collect<any>(target.history('test/a'));
    expect(events.map(({ previous }) => previous)).toEqual([undefined, 'imported']);
    expect(await target.verify()).toMatchObject({ ok: true });
  });

  test('a record keeps the revision of its creation through later writes, and a second import', async ({
    source,
    copy,
    prefix,
    open,
  }) => {
    const { createRev } = await source.put('test/a', 1);
    await source.put('test/a', 2);
    await copy.import(await exported(source));
    const target = await open({ prefix: `${prefix}-copy`, keeper: true });
    const live = await record(target.watch('test'));
    const written = [
      await target.put('test/a', 3),
      await target.update('test/a', () => 4),
      await target.put('test/a', 'large'.repeat(100_000)),
    ];
    await target.transaction((tx) => tx.put('test/a', 5));
    await target.journal.flush();
    await expect.poll(() => live).toHaveLength(4);
    await copy.import(await exported(target), { prefix: `${prefix}-third` });
    const third = await open({ prefix: `${prefix}-third` });
    const seen = [...written, ...live, ...(await collect(target.history('test'))), await target.get('test/a')];
    seen.push(await third.put('test/a', 6), await third.get('test/a'));
    expect(new Set(seen.map((one) => one.createRev))).toEqual(new Set([createRev]));
    expect(await target.verify()).toMatchObject({ ok: true });

    await target.delete('test/a');
    const fresh = await target.put('test/a', 7);
    expect(await target.get('test/a')).toMatchObject({ createRev: fresh.rev });
  });

  test('carry state and history to another etcd, revisions and cursors included', async ({ source, etcd }) => {
    await Promise.all(Array.from({ length: 50 }, () => source.notes.set('raise-the-revision', 1)));
    await populate(source);
    await compact(etcd);
    const stream = source.export();
    const text = (await collect<string>(stream)).join('');
    expect(text).not.toMatch(/regretted|password/);

    await using other = await startEtcd();
    const folder = await mkdtemp(join(tmpdir(), 'annals-test-'));
    await writeFile(join(folder, 'export.jsonl'), text);
    const summary = await importRegistry(join(folder, 'export.jsonl'), {
      endpoints: other.endpoints,
      connectTimeout: 20_000,
    });
    await rm(folder, { recursive: true });
    expect(stream.summary).toEqual({ ...summary, warnings: [] });

    await using copy = await connectTo(other, { keyring });
    const seen = await observe(source);
    expect(await observe(copy)).toEqual(seen);
    expect(await copy.verify()).toMatchObject({ ok: true });
    expect((await rawOf(copy).list('test/')).filter(({ lease }) => lease).map(({ name }) => name)).toEqual([
      'test/session',
    ]);
    await expect(copy.delete('pod/shop/web/web/web-1')).rejects.toMatchObject({ code: 'FORBIDDEN' });

    const events = await record(copy.watch('test', { after: seen.history.at(-2)!.cursor }));
    const kept = await copy.get('test/kept');
    const next = await copy.put('test/kept', 'after', { rev: kept!.rev });
    expect(next.rev).toBeGreaterThan(summary.rev);
    await expect.poll(() => brief(events)).toEqual(['delete test/deleted', 'update test/kept']);
    expect(events[1]).toMatchObject({ previous: kept!.value });
    await copy.journal.trim(next.rev);
    await copy.compact();
    expect(await copy.verify()).toMatchObject({ ok: true });
  });

  test('carry an empty registry, and one that was itself imported', async ({ source, copy, prefix, open }) => {
    expect(await copy.import(await exported(source), { prefix: `${prefix}-empty` })).toMatchObject({ records: 0 });
    await (await open({ prefix: `${prefix}-empty` })).put('test/a', 1);
    await populate(source);
    await copy.import(await exported(source));
    await copy.import(await exported(await copy.open()), { prefix: `${prefix}-third` });
    const third = await open({ prefix: `${prefix}-third`, keyring });
    expect(await observe(third)).toEqual(await observe(source));
  });

  test('an export is of one revision, whatever is written and compacted meanwhile', async ({ source, copy, etcd }) => {
    await bulk(source, 1200);
    const { items } = await source.list('test');
    const progress: any[] = [];
    let text = '';
    let disturbed = 0;
    for await (const piece of source.export({ onProgress: (step) => progress.push(step) })) {
      text += piece;
      if (text.length > piece.length && (disturbed > 1 || !piece.includes('"type":"record"'))) continue;
      await source.put(`test/bulk-${990 + ++disturbed}`, 'changed');
      await source.delete(`test/bulk-${980 + disturbed}`);
      await compact(etcd);
    }
    expect(progress.length).toBeGreaterThan(10);
    expect(progress.at(-1)).toEqual({ done: 2400, total: 2400 });
    await copy.import(text);
    expect((await (await copy.open()).list('test')).items).toEqual(items);
  });

  test('an export from a cursor continues an imported one, in order only', async ({ source, copy }) => {
    await populate(source);
    const whole = await exported(source);
    const cursorOf = (text) => JSON.parse(text.trimEnd().split('\n').at(-1)).cursor;
    await source.delete('test/kept');
    await source.delete('test/bare');
    await source.put('test/bare', 'again');
    await source.put('test/large', 'larger '.repeat(50_000));
    const second = await exported(source, { after: cursorOf(whole) });
    expect(second).not.toContain('web-1');
    await bulk(source, 130);
    const third = await exported(source, { after: cursorOf(second) });

    const refusal = (why) => ({ code: 'REFUSED', message: expect.stringContaining(why) });
    await expect(copy.import(second)).rejects.toMatchObject(refusal('the whole one first'));
    await copy.import(whole);
    await expect(copy.import(third)).rejects.toMatchObject(refusal(`ends at ${cursorOf(whole)}`));
    // As an expiry does, this changes the copy between two imports.
    const early = await copy.open();
    await rawOf(early).delete('test/session');
    await early.journal.flush();
    await copy.import(second);
    await expect(copy.import(third, interruptedAt(0.8))).rejects.toThrow('stopped');
    await expect(copy.import(whole)).rejects.toMatchObject(refusal('is unfinished'));
    await copy.import(third);
    const late = await copy.open();
    expect(await observe(late)).toEqual(await observe(source));
    expect(await late.verify()).toMatchObject({ ok: true });

    await late.put('test/own', 1);
    const fourth = await exported(source, { after: cursorOf(third) });
    await expect(copy.import(fourth)).rejects.toMatchObject(refusal('has changed since'));
  });

  test('an interrupted import shuts others out, and can be run again', async ({ source, copy }) => {
    await bulk(source);
    await source.put('test/pieces', randomBytes(500_000).toString('hex'), { encrypt: true });
    await source.journal.flush();
    const text = await exported(source);
    for (const share of [0.4, 0.9, 0]) {
      await expect(copy.import(text, interruptedAt(share))).rejects.toThrow('stopped');
      await expect(copy.open()).rejects.toMatchObject({
        code: 'REFUSED',
        message: expect.stringContaining('Run it again'),
      });
    }
    await copy.import(text);
    const imported = await copy.open();
    expect(await exported(imported).then(historyIn)).toEqual(historyIn(text));
    expect((await imported.list('test')).items).toEqual((await source.list('test')).items);
    expect(await imported.verify()).toMatchObject({ ok: true });
  });

  test('a prefix that is not empty is refused, and left as it is', async ({ source, copy, prefix }) => {
    await source.put('test/a', 1);
    const text = await exported(source);
    const before = await rawOf(source).list();
    const refusal = { code: 'REFUSED', message: expect.stringContaining('not empty') };
    await expect(copy.import(text, { prefix })).rejects.toMatchObject(refusal);
    expect(await rawOf(source).list()).toEqual(before);
    await rawOf(await copy.open()).put('stranger', 'x');
    await expect(copy.import(text)).rejects.toMatchObject(refusal);
  });

  test('a truncated or missing file is refused before anything is written', async ({ source, copy, etcd }) => {
    await bulk(source);
    const text = await exported(source);
    for (const cut of [text.slice(0, -10), text.slice(0, text.lastIndexOf('{"type":"end"'))]) {
      await expect(copy.import(cut)).rejects.toMatchObject({
        code: 'INVALID',
        message: expect.stringContaining('truncated'),
      });
    }
    expect(await rawOf(await copy.open()).list()).toEqual([]);
    for (const path of [join(tmpdir(), 'annals-no-such-file'), tmpdir()]) {
      await expect(importRegistry(path, { endpoints: etcd.endpoints, connectTimeout: 20_000 })).rejects.toMatchObject({
        code: 'INVALID',
        message: expect.stringContaining(path),
      });
    }
  });
});

describe('the parser of exports', async () => {
  const clean = await readFile(new URL('../fixtures/format-1/export.jsonl', import.meta.url), 'utf8');
  const parse = (bytes: Buffer | string, size = 65_536) => {
    const all = Buffer.from(bytes);
    const parts = Array.from({ length: Math.ceil(all.length / size) }, (_, n) =>
      all.subarray(n * size, (n + 1) * size),
    );
    return collect(parseExport(Readable.from(parts), 'backup.jsonl'));
  };
  const lines = clean.trimEnd().split('\n');
  const expected = lines.map((line) => JSON.parse(line));
  const utf16 = Buffer.from(`\uFEFF${clean.replaceAll('\n', '\r\n')}`, 'utf16le');

  test.for([
    ['a byte order mark', `\uFEFF${clean}`],
    ['CRLF', clean.replaceAll('\n', '\r\n')],
    ['CR', clean.replaceAll('\n', '\r')],
    ['blank lines', `\n${clean.replaceAll('\n', '\n \t\n')}`],
    ['no last newline', clean.trimEnd()],
    ['spaces and escapes', clean.replaceAll('{"type":', ' { "type": ').replaceAll('ö', '\\u00f6')],
    ['UTF-16 LE', utf16],
    ['UTF-16 BE', Buffer.from(utf16).swap16()],
  ] as const)('reads a file with %s', async ([, bytes]) => {
    for (const size of [65_536, 7]) expect(await parse(bytes, size)).toEqual(expected);
  });

  test.for([
    ['nothing', '', 'INVALID', 'is empty'],
    [
      'other JSON',
      '{\n  "kind": "Pod"\n}\n',
      'INVALID',
      'line 1, cannot be imported: an export begins with its header',
    ],
    ['gzip', Buffer.of(0x1f, 0x8b, 8), 'INVALID', 'gunzip'],
    ['Latin-1', Buffer.from(clean, 'latin1'), 'INVALID', 'not UTF-8'],
    ['an edit', clean.replace('harmless', 'tampered'), 'INVALID', 'checksum'],
    ['a lost line', lines.toSpliced(-2, 1).join('\n'), 'INVALID', 'and the file has'],
    ['two exports', clean + clean, 'INVALID', `line ${lines.length + 1}, cannot be imported: it follows the end`],
    ['a key among our own', clean.replace('"key":"test/kept"', '"key":"~/format"'), 'INVALID', 'key: '],
    ['a newer format', clean.replace('"format":1', '"format":2'), 'UNSUPPORTED_FORMAT', 'Upgrade Annals'],
    ['an endless line', 'x'.repeat(MOST_LINE_CHARACTERS + 1), 'TOO_LARGE', 'longer than any line'],
  ] as const)('refuses %s', async ([, bytes, code, why]) => {
    await expect(parse(bytes)).rejects.toMatchObject({ code, message: expect.stringContaining(why) });
  });

  test('refuses a mangled file by name, unless it still says the same', async () => {
    const bytes = Buffer.from(clean);
    const [place, row] = [fc.nat(bytes.length - 2), fc.nat(lines.length - 1)];
    const mangled = fc.oneof(
      place.map((end) => bytes.subarray(0, end)),
      fc
        .tuple(place, fc.nat(8), fc.uint8Array({ maxLength: 8 }))
        .map(([at, cut, added]) => Buffer.concat([bytes.subarray(0, at), added, bytes.subarray(at + cut)])),
      fc.tuple(row, row).map(([a, b]) => lines.with(a, lines[b]).with(b, lines[a]).join('\n')),
      fc.tuple(row, fc.nat(), fc.jsonValue()).map(([at, field, value]) => {
        const names = Object.keys(expected[at]);
        return lines.with(at, JSON.stringify({ ...expected[at], [names[field % names.length]]: value })).join('\n');
      }),
      fc.tuple(row, fc.json()).map(([at, json]) => lines.with(at, json).join('\n')),
    );
    const property = fc.asyncProperty(mangled, async (input) => {
      const outcome = await parse(input).catch((error) => error);
      if (!Array.isArray(outcome)) {
        expect(outcome).toMatchObject({
          code: expect.stringMatching(/^(INVALID|UNSUPPORTED_FORMAT)$/),
          message: expect.stringContaining('backup.jsonl'),
        });
      } else expect(outcome).toEqual(expected);
    });
    await fc.assert(property, { seed: 4, numRuns: 1000 });
  });
});
