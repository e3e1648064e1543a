import { mkdtemp, rm } from 'node:fs/promises';
import { request } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { bundleDashboard } from '../../scripts/bundle.js';
import { tableColumns, viewOptionsFor } from '../../src/dashboard/model/columns.ts';
import { rowOf } from '../../src/dashboard/model/rows.ts';
import { fieldPicker } from '../../src/gateway/access/fields.ts';
import type { Entry } from '../../src/index.ts';
import { cellsOf, companionOf, healthOf, recordIdOf, rootOf, workloadSegment } from '../../src/kinds/index.ts';
import { BUILT_IN_KINDS, type BuiltInKind, findKind } from '../../src/kinds/names.ts';
import { builtInKinds as mirroredKinds } from '../../src/sync/mirror/model/kinds.ts';
import { cellsOf as parseTable } from '../cli/support.ts';
import { installed, serve } from '../gateway/support.ts';
import { run } from '../support/cli.ts';
import { Place, servers, useServers } from '../sync/mirror/support.ts';
import { type State, STATES } from './states.ts';

type Cells = Record<string, string>;

// No controller runs, so each object stays in the state that it is given.
useServers({
  controllerManager: false,
  kubeletStandIn: false,
  apiServerArgs: ['--disable-admission-plugins=ServiceAccount'],
});

const place = new Place();
/** What the mirror stored, by record id. */
const records = new Map<string, Entry>();

beforeAll(async () => {
  await place.open();
  const queue = STATES.values();
  await Promise.all(
    Array.from({ length: 8 }, async () => {
      for (const state of queue) await enter(state);
    }),
  );
  await place.once({ namespaces: undefined });
  for await (const entry of place.registry.scan('')) records.set(recordIdOf(entry.key), entry);
});
afterAll(() => place.close());

async function call(method: string, path: string, headers: Cells = {}, body?: object): Promise<any> {
  const { server, ca, token } = servers.cluster;
  const options = { method, ca, headers: { ...headers, authorization: `Bearer ${token}` } };
  const answer: any = await new Promise((resolve, reject) =>
    request(server + path, options, (response) => resolve(json(response)))
      .on('error', reject)
      .end(JSON.stringify(body)),
  );
  if (answer.status === 'Failure') throw new Error(answer.message);
  return answer;
}

const apiOf = ({ group, version }: BuiltInKind) => (group ? `/apis/${group}/${version}` : `/api/${version}`);
const urlOf = (kind: BuiltInKind) =>
  `${apiOf(kind)}${kind.namespaced ? `/namespaces/${place.ns}` : ''}/${kind.resource}`;

async function enter({ object, status, deleted }: State) {
  const list = urlOf(findKind(object.kind)!);
  const url = `${list}/${object.metadata.name}`;
  await call('POST', list, { 'content-type': 'application/json' }, object);
  if (status) await call('PATCH', `${url}/status`, { 'content-type': 'application/merge-patch+json' }, { status });
  if (deleted) await call('DELETE', url);
}

/** The rows that kubectl would print with `-o wide`. A cell that stands for no value is made empty. */
async function serverRows(kind: BuiltInKind): Promise<Cells[]> {
  const table = await call('GET', urlOf(kind), { accept: 'application/json;as=Table;g=meta.k8s.io;v=v1' });
  const headings: string[] = table.columnDefinitions.map(({ name }: Cells) => name);
  return table.rows.map(({ cells }: { cells: unknown[] }) =>
    Object.fromEntries(headings.map((name, index) => [name, String(cells[index]).replace(/^<(none|unset)>$/, '')])),
  );
}

function recordOf({ root, kind, namespaced }: BuiltInKind, name: string): Entry {
  const last = root === 'deployment' ? workloadSegment(kind, name) : name;
  return records.get([root, ...(namespaced ? [place.ns] : []), last].join('/'))!;
}

function companionHealth(key: string, read = (value: unknown) => value) {
  const other = records.get(companionOf(key) ?? '');
  return other && healthOf(other.key, read(other.value));
}

const ourCells = ({ key, value }: Entry) => cellsOf(key, value, { companion: companionHealth(key) })!;

/** A cell that the server's table has no counterpart for. */
const OURS = expect.any(String);
const replicated = (row: Cells) => ({ READY: row.Ready, STATUS: OURS, IMAGES: row.Images });

/** For each kind, all our cells as they follow from the server's row. */
const EXPECTED: Record<string, (row: Cells) => object> = {
  Namespace: (row) => ({ STATUS: row.Status }),
  Pod: (row) => ({ READY: row.Ready, STATUS: row.Status, RESTARTS: row.Restarts, IP: row.IP, NODE: row.Node }),
  Deployment: replicated,
  StatefulSet: replicated,
  DaemonSet: (row) => ({ ...replicated(row), READY: `${row.Ready}/${row.Desired}` }),
  Job: (row) => ({ READY: row.Completions, STATUS: row.Status, IMAGES: row.Images }),
  CronJob: (row) => ({ READY: '', STATUS: row.Suspend === 'True' ? 'Suspended' : 'Scheduled', IMAGES: row.Images }),
  Service: (row) => ({
    TYPE: row.Type,
    'CLUSTER-IP': row['Cluster-IP'],
    'EXTERNAL-IP': row['External-IP'],
    PORTS: row['Port(s)'],
  }),
  EndpointSlice: (row) => {
    const hosts = row.Endpoints!.split(',').filter(Boolean);
    const ports = row.Ports!.split(',').sort();
    const sockets = hosts.flatMap((host) =>
      ports.map((port) => `${row.AddressType === 'IPv6' ? `[${host}]` : host}:${port}`),
    );
    return { READY: `${Math.min(1, hosts.length)}/${hosts.length}`, ADDRESSES: sockets.join() };
  },
  ConfigMap: (row) => ({ DATA: row.Data }),
  Secret: (row) => ({ TYPE: row.Type, DATA: row.Data }),
  PersistentVolumeClaim: (row) => ({
    STATUS: row.Status,
    VOLUME: row.Volume,
    CAPACITY: row.Capacity,
    CLASS: row.StorageClass,
  }),
  Ingress: (row) => ({ CLASS: row.Class, HOSTS: row.Hosts, ADDRESS: row.Address }),
  IngressClass: (row) => ({ CONTROLLER: row.Controller }),
  Node: (row) => ({ STATUS: row.Status, 'POD-CIDR': OURS }),
  ServiceCIDR: (row) => ({ CIDRS: row.CIDRs }),
};

test.for(BUILT_IN_KINDS)("the cells of every $kind are the API server's", async (kind) => {
  const rows = await serverRows(kind);
  const made = STATES.filter(({ object }) => object.kind === kind.kind).map(({ object }) => object.metadata.name);
  expect(made, 'Add objects of this kind to states.ts.').not.toEqual([]);
  expect(rows.map(({ Name }) => Name)).toEqual(expect.arrayContaining(made));
  const byName = (cells: (row: Cells) => object) => Object.fromEntries(rows.map((row) => [row.Name, cells(row)]));
  expect(byName((row) => ourCells(recordOf(kind, row.Name!)))).toEqual(byName(EXPECTED[kind.kind]!));
});

test("a node's status record has the API server's cells too", async () => {
  for (const row of await serverRows(findKind('node')!)) {
    const cells = ourCells(records.get(`node/status/${row.Name}`)!);
    expect(cells, row.Name).toEqual({ STATUS: row.Status, CONDITIONS: OURS, ADDRESSES: row['Internal-IP'] });
  }
});

test('the built-in kinds are those that the mirror reads, under the names that the API server gives them', async () => {
  expect(BUILT_IN_KINDS.map(({ kind, root }) => [kind, root])).toEqual(
    mirroredKinds.map(({ mapping, collections }) => [mapping.kind, collections[0]]),
  );
  for (const builtIn of BUILT_IN_KINDS) {
    const { resources } = await call('GET', apiOf(builtIn));
    const { kind, namespaced, shortNames = [] } = resources.find(({ name }: Cells) => name === builtIn.resource);
    expect(builtIn).toMatchObject({ kind, namespaced, shortNames });
  }
});

test('the few fields that the page asks for give the same rows as whole values', async () => {
  const collections = await place.registry.collections();
  for (const entry of records.values()) {
    const root = rootOf(entry.key);
    const { fields } = viewOptionsFor([root]);
    if (!fields) continue;
    const pick = fieldPicker(fields);
    const columns = tableColumns(
      collections.find((each) => each.root === root)!,
      false,
    );
    const trimmed = rowOf({ ...entry, value: pick(entry.value) }, columns, companionHealth(entry.key, pick));
    expect(trimmed).toEqual(rowOf(entry, columns, companionHealth(entry.key)));
  }
});

/** States that are easy to get wrong: the record's collection and name, how it must be coloured, and its cells. */
const TELLING: [root: string, name: string, level: string, cells: Cells][] = [
  ['deployment', 'job:suspended', 'none', { STATUS: 'Suspended' }],
  ['deployment', 'held-back', 'warn', { READY: '7/20', STATUS: 'Degraded' }],
  ['pod', 'init-crashing', 'bad', { READY: '0/1', STATUS: 'Init:CrashLoopBackOff', RESTARTS: '9' }],
  ['pod', 'killed', 'bad', { STATUS: 'OOMKilled' }],
  ['pod', 'creating', 'warn', { STATUS: 'ContainerCreating' }],
  ['node/info', 'ready-cordoned', 'warn', { STATUS: 'Ready,SchedulingDisabled' }],
  ['node/status', 'ready-cordoned', 'warn', { STATUS: 'Ready,SchedulingDisabled' }],
];

const keyOf = (root: string, name: string) =>
  (records.get(`${root}/${place.ns}/${name}`) ?? records.get(`${root}/${name}`))!.key;

test('the command line prints those cells', async () => {
  const printed = new Map<string, Cells>();
  let headings: string[] = [];
  for (const row of parseTable((await run(['list'], { env: place.env })).stdout)) {
    if (row[0] === 'KEY') headings = row;
    else printed.set(row[0]!, Object.fromEntries(headings.map((heading, index) => [heading, row[index]!])));
  }
  for (const [root, name, , cells] of TELLING) expect(printed.get(keyOf(root, name)), name).toMatchObject(cells);
});

test.skipIf(!installed('chromium'))('the page shows those cells, and counts and names workloads rightly', async () => {
  const dashboard = await mkdtemp(join(tmpdir(), 'annals-page-'));
  onTestFinished(() => rm(dashboard, { recursive: true }));
  const browser = await chromium.launch({ executablePath: installed('chromium') });
  onTestFinished(() => browser.close());
  await bundleDashboard(dashboard);
  const { url } = await serve({ registry: place.registry, dashboard });
  const page = await browser.newPage({ viewport: { width: 2000, height: 1600 } });

  for (const [root, name, level, cells] of TELLING) {
    const key = keyOf(root, name);
    await page.goto(`${url}/#kind=${root}&q=${key}&record=${key}`);
    const row = page.locator(`[role=row][title="${key}"]`);
    const shown = async () => {
      const texts = await row.getByRole('gridcell').allTextContents();
      const headings = await page.getByRole('columnheader').allTextContents();
      return Object.fromEntries(headings.map((heading, index) => [heading.toUpperCase(), texts[index]]));
    };
    await expect.poll(shown, { message: key }).toMatchObject(cells);
    expect(await row.locator('.status').getAttribute('class')).toBe(`status ${level}`);
    await expect.poll(() => page.locator('.panel .status').allTextContents()).toEqual([cells.STATUS]);
  }

  await page.goto(`${url}/#scope=${place.ns}/-`);
  const tree = async () =>
    (await page.getByRole('treeitem').allInnerTexts()).map((text) => text.split(/\s+/).join(' '));
  await expect
    .poll(tree)
    .toEqual(expect.arrayContaining(['held-back deploy 7/20', 'statefulset:held-back sts 7/20', 'job:suspended job']));
});
