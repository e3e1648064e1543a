import assert from 'node:assert/strict';
import { Readable } from 'node:stream';
import { crc32 } from 'node:zlib';
import { customCells, parseCustomColumns } from '../../../src/cli/records/custom-columns.ts';
import type { Entry } from '../../../src/client/types.ts';
import type { WriteRequest } from '../../../src/events/index.ts';
import { parsePath } from '../../../src/keys/path.ts';
import { valuesAt } from '../../../src/kinds/json-path.ts';
import { compileQuery, parseDuration, parsePoint, type QueryOptions } from '../../../src/query/index.ts';
import { parseQuantity } from '../../../src/query/quantity.ts';
import { bytesOf, storedOf } from '../../../src/store/admin/transfer/lines.ts';
import { parseExport } from '../../../src/store/admin/transfer/parse.ts';
import type { Bucket, ByteRange } from '../../../src/store/archive/buckets/bucket.ts';
import { parseLocation } from '../../../src/store/archive/buckets/location.ts';
import { RowMaker } from '../../../src/store/archive/encode/row-maker.ts';
import { latestCommit, readOwner } from '../../../src/store/archive/files/commits.ts';
import { Contents } from '../../../src/store/archive/files/contents.ts';
import { excerptOf, groupsWith } from '../../../src/store/archive/files/excerpt.ts';
import { mayHoldWanted } from '../../../src/store/archive/files/key-filter.ts';
import { emptyManifest, type Page, type Snapshot, totalsOf } from '../../../src/store/archive/files/manifest.ts';
import { REQUEST_TABLE, requestsOf } from '../../../src/store/archive/files/requests.ts';
import { REVISION_TABLE, revisionRowsOf } from '../../../src/store/archive/files/revisions.ts';
import {
  extraOf,
  groupsUnder,
  keysOf,
  PLAIN_COLUMNS,
  ROW_TABLE,
  rowsOf,
  storedRecordOf,
} from '../../../src/store/archive/files/rows.ts';
import { rowTablesSchema, valueIn } from '../../../src/store/archive/files/schemas.ts';
import { factsInCell, valueInCell } from '../../../src/store/archive/files/stored-cell.ts';
import { Table, type TableShape } from '../../../src/store/archive/files/table.ts';
import { Timeline } from '../../../src/store/archive/files/timeline.ts';
import { chunkRefOf, metaOf, movesOf, parseEnvelope, purgedBytes } from '../../../src/store/core/codec/envelope.ts';
import { Keyring } from '../../../src/store/core/codec/keyring.ts';
import { formatCursor, markOf, parseCursor, withMark } from '../../../src/store/core/cursor.ts';
import type { Layout } from '../../../src/store/core/layout.ts';
import type { FileRef } from '../../../src/store/journal/format/archive-link.ts';
import { gapsWithin, type JournalGap } from '../../../src/store/journal/format/gap.ts';
import { decodeOutbox } from '../../../src/store/journal/format/outbox.ts';
import { Segment } from '../../../src/store/journal/format/segment.ts';
import { decodeSummary, mayHold } from '../../../src/store/journal/format/summary.ts';
import { decodePack, identityOf, packRefOf } from '../../../src/store/requests/packs.ts';
import { archiveRules } from '../../../src/sync/archive-rules.ts';
import { arrivalsOfEvent } from '../../../src/sync/audit/from-event.ts';
import { arrivalOfReview } from '../../../src/sync/audit/from-review.ts';
import { readLog } from '../../../src/sync/audit/log-file.ts';
import { eventIn } from '../../../src/sync/audit/vendors.ts';
import { printJson, readJson } from '../../../src/text/index.ts';
import { parseDocuments } from '../../../src/text/yaml/documents.ts';
import type { ParserName } from '../inputs.ts';
import * as samples from '../samples.ts';
import { type Parser, serve } from '../serve.ts';

const POD = {
  metadata: { name: 'web', labels: { app: 'web', 'example.com/tier': '2', odd: { toString: 1 } } },
  spec: { containers: [{ name: 'app', image: 'nginx:1.27', memory: '1Gi', ports: [{ port: 80 }, null] }] },
  status: { phase: 'Running', count: 2n ** 64n, note: 'a'.repeat(5000) },
};
const VALUES = [POD, { a: POD, labels: [] }, { a: [[1]], labels: { a: null } }, [POD], 'a', 1, null];

const areTexts = (...values: unknown[]): void => values.forEach((value) => assert.equal(typeof value, 'string'));
const areNumbers = (...values: unknown[]): void => values.forEach((value) => assert.ok(Number.isFinite(value)));

function typed(read: (text: string) => unknown): Parser<string> {
  return { read, codes: ['INVALID', 'TOO_LARGE'] };
}

function stored(names: string, read: (bytes: Buffer) => unknown): Parser<Buffer> {
  return { read, codes: ['CORRUPT'], names };
}

function judge(query: QueryOptions): void {
  const matches = compileQuery(query);
  for (const value of VALUES) assert.equal(typeof (matches?.(value) ?? true), 'boolean');
}

function useGaps(gaps: JournalGap[] | undefined): void {
  gapsWithin(gaps ?? [], (path) => path.startsWith('test'));
}

/** The bytes as a stream. A short input comes in several pieces too, so that pieces end in all sorts of places. */
function streamOf(bytes: Buffer): Readable {
  const size = Math.min(65_536, 1 + (bytes.length >> 2));
  const count = Math.ceil(bytes.length / size);
  return Readable.from(Array.from({ length: count }, (_, index) => bytes.subarray(index * size, (index + 1) * size)));
}

/** A timeline whose bucket holds one object. */
function timelineWith(name: string, bytes: Buffer): Timeline {
  const bucket = {
    location: '/archive',
    get: async (wanted: string, range?: ByteRange) =>
      wanted === name ? bytes.subarray(range?.start, range?.end) : undefined,
    list: () => Readable.from([{ name, bytes: bytes.length }]),
  };
  return new Timeline(bucket as unknown as Bucket, 'one');
}

/** A JSON file of the archive, which is referred to with the right size and checksum. */
function archived(read: (contents: Contents, ref: FileRef) => Promise<void>): Parser<Buffer> {
  const name = 'manifests/1-a.json';
  return stored(name, (bytes) =>
    read(new Contents(timelineWith(`timelines/one/${name}`, bytes)), { name, bytes: bytes.length, crc: crc32(bytes) }),
  );
}

function areRefs(...refs: FileRef[]): void {
  for (const { name, bytes, crc } of refs) {
    areTexts(name);
    areNumbers(bytes, crc);
  }
}

/** A Parquet file, as `../tables.ts` gives it. */
function parquet<Facts>(shape: TableShape<Facts>, read: (table: Table<Facts>) => Promise<void>): Parser<Buffer> {
  const name = 'a.parquet';
  return stored(name, async (input) => {
    const file = input.subarray(5);
    const timeline = timelineWith(`timelines/one/${name}`, file);
    const readRange = timeline.read.bind(timeline);
    if (input[0] === 0) timeline.read = (wanted, range) => readRange(wanted, range, undefined);
    const footer = Math.max(0, file.length - 8 - (file.length < 8 ? 0 : file.readUInt32LE(file.length - 8)));
    await read(await Table.open(timeline, { name, bytes: file.length, footer, crc: input.readUInt32BE(1) }, shape));
  });
}

function useRequests(requests: WriteRequest[]): void {
  for (const request of requests) {
    const { subject, began, ended, source, verb, user, uid = '', reason = '' } = request;
    areTexts(subject, source, verb, uid, reason, user.name, user.agent ?? '', identityOf(request));
    for (const group of user.groups ?? []) areTexts(group);
    assert.ok(Number.isInteger(began) && Number.isInteger(new Date(ended).getTime()));
  }
}

serve({
  paths: typed((text) => {
    const segments = parsePath(text);
    assert.deepEqual(parsePath(segments.join('/')), segments);
  }),
  cursors: typed((text) => {
    const [mark, cursor] = [markOf(text), parseCursor(text)];
    assert.ok(Number.isSafeInteger(cursor.rev));
    assert.equal(withMark(formatCursor(cursor), mark), text);
  }),
  conditions: typed((where) => judge({ where })),
  'label selectors': typed((labels) => judge({ labels })),
  times: typed((text) => assert.ok(Number.isSafeInteger(Number(parsePoint(text))))),
  durations: typed((text) => assert.ok(Number.isSafeInteger(parseDuration(text)))),
  quantities: typed((text) => assert.equal(typeof (parseQuantity(text)?.nanos ?? 0n), 'bigint')),
  JSON: {
    ...typed((text) => {
      // A text that is taken must be one that JSON.parse takes.
      const [value, plain] = [readJson(text, 'a.json'), JSON.parse(text)];
      assert.equal(typeof value === 'bigint' ? 'number' : typeof value, typeof plain);
    }),
    names: 'a.json',
  },
  'custom columns': typed((text) => areTexts(...customCells(parseCustomColumns(text), { key: 'a/b' } as Entry, POD))),
  'printer columns': typed((text) => VALUES.forEach((value) => valuesAt(value, text))),

  // The first four bytes of the input stand for the size that the summary gives.
  segments: stored('0000000000000100', async (input) => {
    const segment = new Segment(input.subarray(4), {
      after: 0,
      through: 100,
      batch: 'a-1',
      rawBytes: input.readUInt32BE(),
    });
    segment.concerns((path) => path.startsWith('absent'));
    for (const { rev, batch, clock, changes, gaps } of [...segment.outline(), ...(await segment.revisions())]) {
      areNumbers(rev, clock);
      areTexts(batch);
      useGaps(gaps);
      for (const change of changes) {
        areTexts(change.path);
        const versions = 'record' in change ? [change.record, change.previous] : [];
        for (const version of versions) if (version) areNumbers(version.rev, version.createRev);
      }
    }
  }),
  summaries: stored('', (bytes) => {
    const summary = decodeSummary(bytes);
    if (!summary) return;
    const { after, through, firstClock, lastClock, changes, rawBytes, crc, chunks } = summary;
    areNumbers(after, through, firstClock, lastClock, changes, summary.bytes, rawBytes, crc);
    for (const size of Object.values(chunks)) areNumbers(size);
    areTexts(summary.batch);
    mayHold(['test/a'])(summary);
  }),
  'outbox entries': stored('outbox/a/1', async (value) => {
    const { head, writes } = await decodeOutbox({ key: '/annals/~/outbox/a/1', value, rev: 5 });
    areTexts(head.batch, head.time);
    useGaps(head.gaps);
    for (const { path } of writes) areTexts(path);
  }),

  'archive owners': {
    read: async (bytes: Buffer) => areTexts((await readOwner(timelineWith('archive.json', bytes).bucket))!.registry),
    codes: ['ARCHIVE_UNAVAILABLE', 'UNSUPPORTED_FORMAT'],
    names: '/archive',
  },
  'names of commits': {
    ...typed((name) => latestCommit(timelineWith(`timelines/one/commits/${name}`, Buffer.alloc(0)))),
    codes: ['CORRUPT'],
  },
  commits: stored('commits/0000000000000007.json', async (bytes) => {
    const commit = (await latestCommit(timelineWith('timelines/one/commits/0000000000000007.json', bytes)))!;
    areRefs(commit.manifest);
    areTexts(commit.timeline, commit.id, commit.time, commit.through.batch);
    areNumbers(commit.epoch, commit.horizon.rev, commit.through.rev, commit.through.clock, commit.bytes);
  }),
  manifests: archived(async (contents, ref) => {
    const manifest = await contents.manifest(ref);
    areNumbers(manifest.horizon.rev, manifest.through.rev, ...Object.values(totalsOf(manifest)));
    for (const { after, through } of [...manifest.lost, ...manifest.files, ...manifest.pages])
      areNumbers(after, through);
    for (const { changes, revisions } of manifest.files) areRefs(changes, revisions);
    for (const { list } of [...manifest.pages, ...manifest.snapshots]) areRefs(list);
  }),
  'lists of change files': archived(async (contents, list) => {
    for (const { changes, revisions } of await contents.filesOf({ list } as Page)) areRefs(changes, revisions);
  }),
  'lists of tables': archived(async (contents, list) => {
    for (const table of await contents.tablesOf({ list } as Snapshot)) areTexts(table.lastKey, table.filter.name);
  }),
  'lists of requests': archived(async (contents, list) => {
    const manifest = { ...emptyManifest({ rev: 0, batch: '', clock: 0 }), requests: { list, bytes: 0 } };
    for (const { from, to, stored } of await contents.requestFiles(manifest)) areNumbers(from, to, stored);
  }),

  'key filters': stored('', async (input) => {
    const line = input.indexOf('\n');
    const entry = JSON.stringify([{ ...samples.ROW_TABLE, filter: 0 }]).replace(
      ':0',
      () => `:${input.toString('utf8', 0, line)}`,
    );
    const [table] = valueIn(Buffer.from(entry), rowTablesSchema) ?? [];
    if (!table) return;
    assert.ok(Number.isInteger(table.filter.start) && table.filter.start >= 0 && table.filter.blocks >= 1);
    const timeline = timelineWith('timelines/one/a.parquet', input.subarray(line + 1));
    for (const under of [['test/1'], ['a', 'b', 'c', 'd', 'test/2']]) {
      assert.equal(typeof (await mayHoldWanted(timeline, table.filter, { under })), 'boolean');
    }
  }),
  'tables of rows': parquet(ROW_TABLE, async (table) => {
    for (const group of groupsUnder(table.groups, ['', 'test'])) {
      areTexts(group.firstKey, group.lastKey);
      areNumbers(group.lowestRev, group.highestRev);
      const fetched = await table.fetch(group);
      const keyed = await keysOf(fetched);
      const rowAt = await rowsOf(fetched, keyed, PLAIN_COLUMNS);
      for (const { key, rev, record, previous, extra } of keyed.keys.map((_, index) => rowAt(index))) {
        areTexts(key);
        assert.ok(Number.isSafeInteger(rev));
        assert.equal(typeof (extraOf(fetched, extra).stamp ?? {}), 'object');
        for (const version of [record, previous]) if (version) areNumbers(storedRecordOf(key, version).rev);
      }
    }
    await Readable.from(excerptOf(table, groupsWith(table, { kinds: ['test'], namespaces: ['shop'] }))).toArray();
  }),
  'tables of revisions': parquet(REVISION_TABLE, async (table) => {
    for (const group of table.groups) {
      areNumbers(group.firstRev, group.lastRev, group.lastClock);
      for (const { rev, batch, time, clock, gaps } of await revisionRowsOf(await table.fetch(group))) {
        areNumbers(rev, clock);
        areTexts(batch, time);
        useGaps(gaps);
      }
    }
  }),
  'tables of requests': parquet(REQUEST_TABLE, async (table) => {
    for (const group of table.groups) useRequests(await requestsOf(await table.fetch(group)));
  }),
  'stored cells': {
    read(cell: Buffer) {
      assert.equal(typeof JSON.parse(factsInCell(cell)), 'object');
      valueInCell('config/shop/a', cell, new Keyring(samples.KEYRING));
    },
    codes: ['CORRUPT', 'NO_KEY'],
  },
  // Anyone who can reach etcd may put any bytes under a record's key, and they must still be archived and purged.
  envelopes: {
    read(bytes: Buffer) {
      const record = { path: 'config/shop/a', bytes, rev: 5, createRev: 2, leased: false };
      assert.equal(typeof metaOf(bytes), 'object');
      areTexts(chunkRefOf(bytes)?.id ?? '', ...movesOf(record, undefined));
      assert.equal(parseEnvelope(purgedBytes(bytes))!.annals.purged, true);
      const mostBytes = 8 * bytes.length + 1000;
      assert.ok(purgedBytes(bytes).length <= mostBytes);
      const collections = [{ root: 'config', segments: ['namespace', 'name'], isBuiltIn: true }];
      const maker = new RowMaker(archiveRules, { cluster: '', collections, settings: {}, keyring: samples.KEYRING });
      const change = { path: record.path, record, previous: { ...record, rev: 2 } };
      const revision = { rev: 5, batch: 'a-1', own: false, time: '', clock: 1, changes: [change] };
      for (const row of [maker.rowOf(change, revision), maker.rowOf(change)]) {
        areNumbers(row.plain.time ?? 0);
        assert.ok((row.record!.value?.length ?? 0) <= mostBytes);
        assert.ok(!storedRecordOf(row.key, row.record!).bytes.includes('hunter2'));
      }
    },
    codes: [],
  },
  'packs of requests': stored('pack', (bytes) => useRequests(decodePack(bytes))),
  'names of packs': typed((name) => {
    const ref = packRefOf({ requests: '/r/' } as Layout, { key: `/r/${name}`, rev: 5 });
    if (ref) areNumbers(ref.from, ref.to, ref.stored, ref.lowest, ref.highest, ref.count, ref.bytes);
  }),
  'locations of archives': typed((text) => assert.match(parseLocation(text), /^(s3:\/\/|\/|[A-Z]:\\)/i)),
  YAML: { ...typed((text) => parseDocuments(text, 'a.yaml').map(({ value }) => printJson(value))), names: 'a.yaml' },

  exports: {
    async read(bytes: Buffer) {
      for await (const line of parseExport(streamOf(bytes), 'backup.jsonl')) {
        if (line.type === 'record') storedOf(line.key, line);
        if (line.type === 'note' || line.type === 'chunk') bytesOf(line);
        if (line.type === 'revision') useGaps(line.gaps as JournalGap[] | undefined);
      }
    },
    codes: ['INVALID', 'TOO_LARGE', 'UNSUPPORTED_FORMAT'],
    names: 'backup.jsonl',
  },
  // An import counts a bad line and goes on, so no line may draw an error.
  'audit logs': {
    async read(bytes: Buffer) {
      for await (const entries of readLog(streamOf(bytes), 'audit.log')) {
        for (const entry of entries) {
          const event = entry.type === 'json' ? eventIn(entry.value) : undefined;
          for (const { began, ended, user, object } of typeof event === 'object' ? arrivalsOfEvent(event) : []) {
            assert.ok(began > 0 && began <= ended);
            areTexts(user.name, object.resource);
          }
        }
      }
    },
    codes: [],
  },
  'admission reviews': { read: (text: string) => arrivalOfReview(JSON.parse(text), 1, undefined), codes: [] },
} satisfies Record<ParserName, Parser>);
