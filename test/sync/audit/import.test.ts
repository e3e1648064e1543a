import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { beforeAll, expect } from 'vitest';
import { importRegistry, isChange } from '../../../src/index.ts';
import { importAuditLog } from '../../../src/sync/index.ts';
import { run } from '../../support/cli.ts';
import { collect } from '../../support/registry.ts';
import { configMap, Place, servers, test } from '../mirror/support.ts';
import { actingAs, audit, loggedEvents, useAuditedServers } from './support.ts';

useAuditedServers({ controllerManager: false, kubeletStandIn: false });

const NAMES = ['create user-a', 'update user-b', 'create user-a', 'delete user-c'];
/** The real API server's events for the changes above, for a refused write, and for a dry run. */
let events: any[];
let exported: string;

beforeAll(async () => {
  const place = new Place();
  await place.open();
  await place.mirror();
  const [a, b, c] = await Promise.all(['user-a', 'user-b', 'user-c'].map((user) => actingAs(place, user)));
  const path = `/api/v1/namespaces/${place.ns}/configmaps`;
  const tricky = { text: 'braces } ] { [, a "quote", a \\ and é €', items: '[' };
  await a!('POST', path, configMap('one', tricky));
  await b!('PATCH', `${path}/one`, { data: { more: 'yes' } });
  await c!('POST', path, configMap('one'));
  await c!('DELETE', `${path}/one`, { dryRun: ['All'] });
  await a!('POST', path, configMap('two'));
  await c!('DELETE', `${path}/two`, {});
  const own = async () =>
    (await loggedEvents()).filter(
      ({ objectRef }) => objectRef?.resource === 'configmaps' && objectRef.namespace === place.ns,
    );
  while ((await own()).length < 6 || (await place.history('config')).length < 4) await place.now();
  events = await own();
  exported = join(audit.directory, 'export');
  await writeFile(exported, place.registry.export());
  await place.close();
});

/** A copy of the registry as it was before it knew any request. */
async function copy(place: Place) {
  const prefix = `${place.prefix}-copy`;
  await importRegistry(exported, { endpoints: servers.etcd.endpoints, prefix });
  const registry = await place.connect({ prefix });
  const names = async () =>
    (await collect(registry.history('config'))).filter(isChange).map(({ type, user }: any) => `${type} ${user?.name}`);
  return { registry, names, env: { ...place.env, ANNALS_PREFIX: prefix } };
}

async function saved(place: Place, content: string | Buffer, name = 'log') {
  const path = join(audit.directory, `${place.ns}-${name}`);
  await writeFile(path, content);
  return path;
}

const json = (value: unknown, indent?: number) => JSON.stringify(value, undefined, indent);
const lines = (items: unknown[]) => items.map((item) => `${json(item)}\n`).join('');
const cloudWatch = (event) => ({
  logStreamName: 'kube-apiserver-audit-1',
  timestamp: Date.parse(event.stageTimestamp),
  message: json(event),
});
const azure = (event) => ({
  category: 'kube-audit-admin',
  time: event.stageTimestamp,
  properties: { stream: 'stdout', log: json(event) },
});
const azureRow = (event) => ({
  Level: event.level,
  Stage: event.stage,
  Verb: event.verb,
  RequestUri: event.requestURI,
  User: json(event.user),
  SourceIps: json(event.sourceIPs),
  ObjectRef: json(event.objectRef),
  ResponseStatus: json(event.responseStatus),
  RequestObject: json(event.requestObject),
  ResponseObject: json(event.responseObject),
  RequestReceivedTime: event.requestReceivedTimestamp,
  StageReceivedTime: event.stageTimestamp,
});
const google = ({ objectRef: { namespace, resource, name }, ...event }) => ({
  insertId: event.auditID,
  logName: 'projects/example/logs/cloudaudit.googleapis.com%2Factivity',
  operation: { first: true, last: true, producer: 'k8s.io' },
  protoPayload: {
    serviceName: 'k8s.io',
    methodName: `io.k8s.core.v1.${resource}.${event.verb}`,
    resourceName: `core/v1/namespaces/${namespace}/${resource}/${name}`,
    authenticationInfo: { principalEmail: event.user.username },
    requestMetadata: { callerIp: event.sourceIPs[0], callerSuppliedUserAgent: event.userAgent },
    request: event.requestObject,
    response: event.responseObject,
    status: event.responseStatus.code < 300 ? {} : { code: 6 },
  },
  timestamp: event.stageTimestamp,
});

const FORMS: Record<string, () => string | Buffer> = {
  'JSON Lines': () => lines(events),
  'JSON Lines, newest first, with CRLF and a byte order mark': () =>
    `\uFEFF${lines(events.toReversed()).replaceAll('\n', '\r\n')}`,
  'UTF-16': () => Buffer.from(`\uFEFF${lines(events)}`, 'utf16le'),
  'two gzipped files in a row': () =>
    Buffer.concat([gzipSync(lines(events.slice(0, 3))), gzipSync(lines(events.slice(3)))]),
  'an array on one line': () => json(events),
  'indented events in a row': () => events.map((event) => json(event, 2)).join('\n'),
  'an EventList': () => json({ kind: 'EventList', apiVersion: 'audit.k8s.io/v1', metadata: {}, items: events }),
  'EKS, filter-log-events': () =>
    json({ events: events.map(cloudWatch), searchedLogStreams: [{ logStreamName: 'a' }], nextToken: 'x' }, 4),
  'EKS, an export to S3': () => gzipSync(events.map((event) => `${event.stageTimestamp} ${json(event)}\n`).join('')),
  'EKS, Logs Insights': () =>
    json(
      events.map((event) => ({ '@timestamp': event.stageTimestamp, '@message': event })),
      4,
    ),
  'EKS, a subscription': () =>
    events
      .map((event) =>
        json({ messageType: 'DATA_MESSAGE', subscriptionFilters: ['all'], logEvents: [cloudWatch(event)] }),
      )
      .join(''),
  'GKE, gcloud logging read': () => json(events.map(google).reverse(), 2),
  'GKE, a sink': () => lines(events.map(google)),
  'AKS, a storage account': () => lines(events.map(azure)),
  'AKS, an event hub': () => lines(events.map((event) => ({ records: [azure(event)] }))),
  'AKS, the table AKSAuditAdmin': () => json(events.map(azureRow), 2),
};

test.for(Object.keys(FORMS))('reads %s', async (form, { place }) => {
  const { registry, names } = await copy(place);
  const report = await importAuditLog(registry, await saved(place, FORMS[form]!()));
  expect(report).toEqual({ lines: 6, matched: 4, unmatched: 0, passedOver: 2, unreadable: 0, added: 4 });
  expect(await names()).toEqual(NAMES);
});

test('overlapping files with cut-off lines are counted truly, and importing them again changes nothing', async ({
  place,
}) => {
  const { registry, names, env } = await copy(place);
  const cut = json(events[0]).slice(0, 300);
  const first = await saved(place, `${lines(events.slice(0, 2))}\n${cut}\n${lines(events.slice(2, 5))}`, 'first');
  const second = await saved(place, gzipSync(lines(events.slice(1)) + cut), 'second.gz');
  const once = await run(['audit', 'import', first, second], { env });
  expect(once.code).toBe(0);
  expect(once.stdout).toMatch(
    /Read 12 lines, and stored 4 new requests\.\nMatched +4 .*\nUnmatched +0 .*\nPassed over +6 .*\nUnreadable +2 /,
  );
  expect(once.stderr).toContain(`2 lines could not be read. The first is line 4 of ${first}.`);
  expect(await names()).toEqual(NAMES);

  const stored = () =>
    servers.etcd.etcdctl('get', '--prefix', `${registry.prefix}/~/`, '-w', 'json').then((text) => JSON.parse(text).kvs);
  const before = await stored();
  expect(await importAuditLog(registry, [second, first])).toMatchObject({ matched: 4, added: 0 });
  expect(await stored()).toEqual(before);
});

test('a download that was cut short gives what it has', async ({ place }) => {
  const { registry, names } = await copy(place);
  const whole = gzipSync(lines(events), { level: 0 });
  const report = await importAuditLog(registry, await saved(place, whole.subarray(0, -200)));
  expect(report).toMatchObject({ matched: 3, unreadable: 1, firstUnreadable: { line: 6 } });
  expect(await names()).toEqual([...NAMES.slice(0, 3), 'delete undefined']);
});

test('without bodies, a user is only probable, and a dry run that cannot be seen leaves a doubt', async ({ place }) => {
  const { registry } = await copy(place);
  const bare = events.map((event) => ({
    ...event,
    level: 'Metadata',
    requestObject: undefined,
    responseObject: undefined,
  }));
  const dryRun = { ...bare[5], user: { username: 'user-d' } };
  await importAuditLog(registry, await saved(place, lines([...bare, dryRun])));
  const users = (await collect(registry.history('config')))
    .filter(isChange)
    .map(({ user }: any) => user && `${user.match} ${user.name}`);
  expect(users).toEqual(['probable user-a', 'probable user-b', 'probable user-a', undefined]);
});

test('input that is no audit log, a missing file and an unmirrored registry are each refused with the reason', async ({
  place,
}) => {
  const { env } = await copy(place);
  const table = await saved(place, 'timestamp,message\n1,"{""verb"":""create""}"\n');
  const failures = await Promise.all([
    run(['audit', 'import', table], { env }),
    run(['audit', 'import', `${table}.missing`], { env }),
    run(['audit', 'import', table], { env: place.env }),
  ]);
  expect(failures.map(({ code }) => code)).not.toContain(0);
  expect(failures.map(({ stderr }) => stderr)).toEqual([
    expect.stringContaining('line 1: no entry could be read'),
    expect.stringContaining('There is no such file'),
    expect.stringContaining('No cluster has been mirrored'),
  ]);
});
