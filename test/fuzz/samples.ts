import type { Manifest } from '../../src/store/archive/files/manifest.ts';
import { REQUEST_COLUMNS, type RequestFile } from '../../src/store/archive/files/requests.ts';
import { REVISION_COLUMNS } from '../../src/store/archive/files/revisions.ts';
import { type Row, ROW_COLUMNS, type RowTable, storedCellOf } from '../../src/store/archive/files/rows.ts';
import { Keyring } from '../../src/store/core/codec/keyring.ts';
import type { ArchiveCommit } from '../../src/store/journal/format/archive-link.ts';
import type { SegmentFacts } from '../../src/store/journal/format/summary.ts';

// These are valid inputs with their optional fields set, for the fuzzer to alter.

const time = '2026-03-01T14:05:00.000Z';
const clock = Date.parse(time);
const gaps = [{ paths: ['test'], from: time, to: time, reason: 'the mirror was stopped', kind: 'source' }];
const times = { earliest: clock, latest: clock, ahead: 0 };
const coverage = { after: 7, through: 45, firstClock: clock, lastClock: clock, times };

export const SEGMENT_VALUES = Buffer.from('newold');
const changes = [
  ['test/a', [3, 5, 2, 0], [3, 2, 2, 1]],
  ['test/b', 0, [3, 4, 4, 0, 0], { stamp: { actor: 'ci' }, inferred: { from: time, to: time } }],
];
export const SEGMENT_ROW = [5, 'a-1', 1, time, clock, changes, gaps];

export const SUMMARY: SegmentFacts = {
  ...coverage,
  batch: 'a-1',
  changes: 2,
  bytes: 90,
  rawBytes: 200,
  crc: 1,
  chunks: { abc: 300_000 },
  indexesMoves: true,
};

export const OUTBOX_VALUES = Buffer.from('new');
const writes = [
  ['test/a', 3, 0, 1],
  ['test/b', -1, 0, 0],
];
export const OUTBOX_HEADER = [{ batch: 'a-1', time, deletes: { 'test/b': { actor: 'ci' } }, gaps }, writes];

const list = { name: 'manifests/45-a.json', bytes: 999, crc: 1 };
const table = { name: 'changes/45-a.parquet', bytes: 4767, footer: 2739, crc: 1 };
const filter = { name: table.name, start: 2483, blocks: 1 };
const span = { horizon: { rev: 7, batch: 'a-3', clock }, through: { rev: 45, batch: 'a-17', clock } };

export const ROW_TABLE: RowTable = { ...table, filter, rows: 14, rawBytes: 1366, lastKey: 'test/b' };
export const REQUEST_FILE: RequestFile = { ...table, rows: 3, from: clock, to: clock, stored: 40 };
export const MANIFEST: Manifest = {
  ...span,
  pages: [{ ...coverage, hasGaps: false, list, filter: { ...filter, ...list }, files: 2, changes: 9, bytes: 100 }],
  files: [{ ...coverage, hasGaps: true, batch: 'a-17', changes: ROW_TABLE, revisions: table, isFull: false }],
  snapshots: [{ rev: 7, list, rows: 2, rawBytes: 160, bytes: 3580 }],
  lost: [{ after: 0, through: 7 }],
  checkpoint: { rev: 45, owned: true, digest: 1, keys: list },
  requests: { list, bytes: 100 },
};
export const COMMIT: ArchiveCommit = {
  ...span,
  timeline: 'one',
  generation: 7,
  epoch: 2,
  time,
  id: '9dd3e110',
  manifest: list,
  files: 1,
  changes: 14,
  bytes: 9754,
  firstClock: clock,
};

/** It protects nothing. */
export const KEYRING = [Buffer.alloc(32, 1).toString('base64')];
const secrets = new Keyring(KEYRING).encrypt('{"data":{"password":"b"}}', 'config/shop/a');
const annals = {
  time,
  actor: 'ci',
  cause: 'move',
  movedFrom: 'config/shop/b',
  evidence: { verb: 'update', digest: 'a' },
};
const shown = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a', uid: 'u1' }, data: { password: 'a' } };
export const ENVELOPES = [
  { annals, value: shown },
  { annals: { time, actor: 'ci', owner: 'mirror' }, value: shown },
  { annals, encrypted: secrets },
  { annals, value: shown, concealed: { blanked: { apiVersion: 'v1' }, secrets } },
  { annals, concealed: { shown, secrets } },
  { annals, chunks: { id: 'abc', bytes: 9, crc: 1 }, chunked: true },
];

const version = { rev: 5, createRev: 2, leased: false, meta: Buffer.from('{"actor":"ci"}'), value: Buffer.from('1') };
const whole = { rev: 2, createRev: 2, leased: true, stored: storedCellOf({ bytes: Buffer.from('{"annals":{}}') }) };
const plain = { kind: 'test', namespace: 'shop', time: clock, status_only: false };
const rows: Row[] = [
  { key: 'test/a', rev: 5, record: version, previous: whole, extra: undefined, plain },
  { key: 'test/a', rev: 6, record: undefined, previous: version, extra: '{"stamp":{"actor":"ci"}}', plain },
];
const requester = { name: 'ci', groups: ['a'], impersonatedBy: 'b', agent: 'kubectl', address: '127.0.0.1' };
const request = {
  subject: 'config/shop/a',
  began: clock,
  ended: clock,
  source: 'audit',
  verb: 'update',
  user: requester,
};

export const ROWS = {
  columns: ROW_COLUMNS,
  rows,
  facts: { firstKey: 'test/a', lastKey: 'test/a', lowestRev: 5, highestRev: 6 },
};
export const REVISIONS = {
  columns: REVISION_COLUMNS,
  rows: [5, 6, 9].map((rev) => ({
    rev,
    batch: 'a-1',
    own: true,
    time,
    clock: clock + rev,
    gaps: rev === 6 ? gaps : undefined,
  })),
  facts: { firstRev: 5, lastRev: 9, lastClock: clock + 9, hasGaps: true },
};
export const REQUESTS = {
  columns: REQUEST_COLUMNS,
  rows: [request, { ...request, uid: 'u1' }],
  facts: { firstSubject: 'a', lastSubject: 'd' },
};
export const PACK = [
  [requester],
  [['config/shop/a', clock, 3, 0, 'audit', 'update', 'u1', '7', '8', 'abc', '', 'certain', 'why']],
];

const user = { username: 'ci', groups: ['system:authenticated'] };
const object = {
  metadata: { name: 'web', uid: 'u1', resourceVersion: '8', managedFields: [{ manager: 'kubectl', time }] },
  spec: { replicas: 2 },
};
const event = {
  level: 'RequestResponse',
  stage: 'ResponseComplete',
  verb: 'update',
  requestURI: '/apis/apps/v1/namespaces/shop/deployments/web',
  user,
  userAgent: 'kubectl/v1.34.1',
  sourceIPs: ['127.0.0.1'],
  objectRef: { apiGroup: 'apps', apiVersion: 'v1', resource: 'deployments', namespace: 'shop', name: 'web' },
  responseStatus: { code: 200 },
  responseObject: object,
  requestReceivedTimestamp: time,
  stageTimestamp: time,
};

export const AUDIT_EVENTS = [
  event,
  { ...event, verb: 'delete', impersonatedUser: user, requestObject: { dryRun: [] }, annotations: {} },
  { ...event, verb: 'deletecollection', responseObject: { items: [object] } },
] as const;

export const GKE_ENTRY = {
  timestamp: time,
  labels: {},
  operation: { first: true, last: true },
  protoPayload: {
    serviceName: 'k8s.io',
    methodName: 'io.k8s.apps.v1.deployments.patch',
    resourceName: 'apps/v1/namespaces/shop/deployments/web',
    authenticationInfo: { principalEmail: 'ci@example.com' },
    requestMetadata: { callerIp: '127.0.0.1', callerSuppliedUserAgent: 'kubectl' },
    status: { code: 0 },
    response: object,
  },
};

export const AKS_ROW = {
  Stage: event.stage,
  Verb: event.verb,
  RequestUri: event.requestURI,
  UserAgent: event.userAgent,
  StageReceivedTime: time,
  User: JSON.stringify(user),
  ObjectRef: event.objectRef,
  ResponseStatus: event.responseStatus,
  ResponseObject: JSON.stringify(object),
};

const review = {
  operation: 'UPDATE',
  name: 'web',
  resource: { group: 'apps', version: 'v1', resource: 'deployments' },
  userInfo: user,
  object,
  oldObject: { ...object, spec: { replicas: 1 } },
};
export const REVIEWS = [review, { ...review, subResource: 'scale' }, { ...review, operation: 'DELETE' }];
