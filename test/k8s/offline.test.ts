import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { createClientSet, createWaiter, defineCustomResource, diffCRD, loadRestConfig, readinessOf } from 'annals/k8s';
import { FakeWaiter } from 'annals/testing';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { proxyFromEnvironment } from '../../src/k8s/http/agents.ts';
import { configMap, crdOf, times } from './support.ts';

const folder = await mkdtemp(join(tmpdir(), 'annals-k8s-'));
afterAll(() => rm(folder, { recursive: true }));

describe('settings', () => {
  test('files merge as for kubectl, whatever their encoding, and paths are relative to their file', async () => {
    const [first, second] = [join(folder, 'first'), join(folder, 'second')];
    await writeFile(
      first,
      '\uFEFFcurrent-context: a\r\nclusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}]\r\n',
      'utf16le',
    );
    await writeFile(
      second,
      'current-context: b\nclusters: [{name: c, cluster: {server: loses}}]\ncontexts: [{name: a, context: {cluster: c, user: u}}]\nusers: [{name: u, user: {tokenFile: token, as: x, as-groups: [g]}}]',
    );
    const kubeconfig = [first, join(folder, 'absent'), second].join(delimiter);
    expect(await loadRestConfig({ kubeconfig })).toMatchObject({
      server: 'https://127.0.0.1:1',
      tokenFile: join(folder, 'token'),
      impersonate: { user: 'x', groups: ['g'] },
    });
    await expect(loadRestConfig({ kubeconfig, context: 'typo' })).rejects.toThrow(
      'no context named "typo". Its contexts are: a.',
    );
  });

  test('a missing or broken kubeconfig is said to be so, without quoting it', async () => {
    const kubeconfig = join(folder, 'broken');
    await expect(loadRestConfig({ kubeconfig })).rejects.toThrow(`No kubeconfig found at ${kubeconfig}`);
    await writeFile(kubeconfig, 'token: [secret');
    await expect(loadRestConfig({ kubeconfig })).rejects.toThrow(
      /broken:1: token: This is not YAML[\w :]+ flow collection\.$/,
    );
  });

  test.each([
    ['api.example.com', 'other.com', 'proxy'],
    ['api.example.com', 'a.com, example.com', undefined],
    ['badexample.com', 'example.com', 'proxy'],
    ['192.0.2.7:6443', '192.0.2.0/24', undefined],
    ['127.0.0.1:6443', '', undefined],
  ])('for %s with NO_PROXY=%s the proxy is %s', (host, NO_PROXY, expected) => {
    expect(proxyFromEnvironment(new URL(`https://${host}`), { https_proxy: 'proxy', NO_PROXY })).toBe(expected);
  });
});

describe('a misbehaving server', () => {
  const MAPS = { group: '', version: 'v1', kind: 'ConfigMap', resource: 'configmaps', namespaced: true };

  async function serve(answer: (response: ServerResponse, url: URL, count: number) => unknown, options = {}) {
    let count = 0;
    const server = createServer(
      (request, response) => void answer(response, new URL(request.url!, 'http://stub'), ++count),
    );
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const clients = await createClientSet({
      restConfig: { server: `http://127.0.0.1:${(server.address() as AddressInfo).port}` },
      ...options,
    });
    onTestFinished(() => {
      clients.close();
      server.close();
    });
    return clients;
  }

  test('Retry-After is obeyed, except for an eviction', async () => {
    const clients = await serve((response, _, count) =>
      response.writeHead(count === 2 ? 200 : 429, { 'retry-after': '1' }).end(`{"count":${count}}`),
    );
    const began = performance.now();
    expect((await clients.httpClient().request({ path: '/' })).body).toEqual({ count: 2 });
    expect(performance.now() - began).toBeGreaterThan(950);
    expect((await clients.httpClient().send({ method: 'POST', path: '/pods/a/eviction' })).text).toBe('{"count":3}');
  });

  test.each(['', 'apps'])("a proxy's 404 page does not pass for a deletion in the group %j", async (group) => {
    const clients = await serve((response) => response.writeHead(404).end('default backend'));
    const resources = [{ type: { ...MAPS, group }, name: 'a' }];
    await expect(createWaiter(clients).wait({ resources, options: { timeout: 0 } })).rejects.toThrow('does not serve');
  });

  test('requests past the burst are held to the rate', async () => {
    const clients = await serve((response) => response.end('{}'), { qps: 20, burst: 2 });
    const began = performance.now();
    await Promise.all(times(12, () => clients.httpClient().request({ path: '/' })));
    expect(performance.now() - began).toBeGreaterThan(450);
  });

  test('a request that is never answered meets its deadline', async () => {
    const clients = await serve(() => {}, { timeout: 100 });
    await expect(clients.httpClient().request({ path: '/' })).rejects.toMatchObject({ code: 'TIMEOUT' });
  });

  test('a list whose second page fails is never called complete', async () => {
    const failures = [410, 429];
    const clients = await serve((response, url) => {
      const second = url.searchParams.has('continue');
      const page = { metadata: { resourceVersion: '7', continue: second ? '' : 'more' }, items: [configMap('a')] };
      response.writeHead((second && failures.shift()) || 200).end(JSON.stringify(page));
    });
    const seen = [];
    for await (const { type } of clients
      .dynamic()
      .resource(MAPS)
      .listWatch({ backoff: { initial: 1 } }))
      if (seen.push(type) && type === 'listed') break;
    expect(seen.join(' ')).toBe('listing page interrupted listing page interrupted listing page page listed');
  });

  test.each([
    ['an error event', '{"type":"ERROR","object":{"code":500}}\n'],
    ['nothing', ''],
    ['half an event', '{"type":"ADD'],
  ])('watches that end with %s are retried ever more slowly', async (_, body) => {
    const clients = await serve((response, url) =>
      response.end(url.searchParams.has('watch') ? body : '{"metadata":{"resourceVersion":"7"},"items":[]}'),
    );
    const delays = [];
    for await (const event of clients
      .dynamic()
      .resource(MAPS)
      .listWatch({ backoff: { initial: 10 } })) {
      if (event.type === 'interrupted' && delays.push(event.retryIn) === 5) break;
    }
    expect(Math.max(...delays)).toBeGreaterThanOrEqual(40);
  });

  test('a server without aggregated discovery is asked version by version', async () => {
    const answers: Record<string, object> = {
      '/api': { versions: ['v1'] },
      '/apis': { groups: [{ versions: [{ groupVersion: 'down.example.com/v1' }] }] },
      '/api/v1': {
        resources: [{ name: 'pods', kind: 'Pod', namespaced: true, shortNames: ['po'] }, { name: 'pods/status' }],
      },
    };
    const mapper = (
      await serve((response, { pathname }) =>
        response.writeHead(answers[pathname] ? 200 : 503).end(JSON.stringify(answers[pathname])),
      )
    ).restMapper();
    expect(await mapper.resolve('po')).toMatchObject({ kind: 'Pod', subresources: ['status'] });
    await expect(mapper.resolve({ apiVersion: 'down.example.com/v1', kind: 'Any' })).rejects.toMatchObject({
      code: 'UNAVAILABLE',
    });
  });
});

describe('CRD changes', () => {
  const text = { type: 'string' };
  const classes = (before: any, after: any) =>
    diffCRD(crdOf('A', { properties: { f: before } }), crdOf('A', { properties: { f: after } })).map(
      ({ breaking }) => breaking,
    );

  test.each<[object, object]>([
    [{}, { enum: ['a'] }],
    [{ enum: ['a', 'b'] }, { enum: ['a'] }],
    [{}, { pattern: 'a' }],
    [{}, { format: 'uuid' }],
    [{ minimum: 1 }, { minimum: 2 }],
    [{}, { minimum: 0 }],
    [{ maxProperties: 2 }, { maxProperties: 1 }],
    [{}, { exclusiveMaximum: true }],
    [{ multipleOf: 2 }, { multipleOf: 4 }],
    [{ nullable: true }, {}],
    [{ 'x-kubernetes-preserve-unknown-fields': true }, {}],
    [{}, { 'x-kubernetes-validations': [{ rule: 'self > 1' }] }],
    [{ properties: { a: text } }, {}],
    [{ properties: { a: text } }, { properties: { a: text }, required: ['a'] }],
    [{ items: text }, { items: { ...text, maxLength: 1 } }],
    [{ additionalProperties: text }, { additionalProperties: { ...text, minLength: 1 } }],
  ])('from %j to %j breaks, and the way back does not', (loose, tight) => {
    expect([classes(loose, tight), classes(tight, loose)]).toEqual([[true], [false]]);
  });

  test.each<[object, object, boolean]>([
    [text, { type: 'integer' }, true],
    [{}, { 'x-unheard-of': 1 }, true],
    [{}, { 'x-kubernetes-list-type': 'set' }, true],
    [{}, { 'x-kubernetes-list-type': 'atomic' }, false],
    [{ default: false }, {}, false],
    [{}, { description: 'new' }, false],
    [{}, { properties: { a: text }, required: ['a'] }, true],
    [{}, { properties: { a: { ...text, default: 'x' } }, required: ['a'] }, false],
  ])('from %j to %j, breaking is %s', (before, after, breaking) => {
    expect(classes(before, after)).toEqual([breaking]);
  });

  test('scope, serving and subresources are compared, in every version', () => {
    const after = crdOf('A', {}, ['v1', 'v2', 'v3']);
    after.spec.scope = 'Cluster';
    Object.assign(after.spec.versions[1], { served: false, subresources: {} });
    expect(diffCRD(crdOf('A', {}, ['v1', 'v2']), after).map(({ path, breaking }) => `${path} ${breaking}`)).toEqual([
      'spec.scope true',
      'spec.versions[v2].served true',
      'spec.versions[v2].subresources.status true',
      'spec.versions[v3] false',
    ]);
    expect(() => diffCRD(configMap('a') as any, after)).toThrow('not a usable CustomResourceDefinition');
  });
});

const tree: z.ZodType = z.lazy(() => z.object({ child: tree.optional() }));

test.each<[string, z.ZodType]>([
  ['Date', z.date().optional()],
  ['union', z.union([z.object({ a: z.string() }), z.string()])],
  ['tuple', z.tuple([z.string()])],
  ['transform', z.string().transform(Number)],
  ['nullable enum', z.enum(['a', 'b']).nullable()],
  ['lookaround', z.string().regex(/^(?!a)/)],
  ['flags', z.string().regex(/a/i)],
  ['bigint', z.bigint()],
  ['recursive', tree],
])('a %s in a zod schema is an error that names the field', (what, field) => {
  const spec = z.object({ list: z.array(z.object({ field })) });
  expect(() => defineCustomResource({ group: 'example.com', kind: 'A', names: { plural: 'as' }, spec })).toThrow(
    new RegExp(`spec\\.list\\[\\]\\.field.*${what}`),
  );
});

test.each<[string, object, string]>([
  ['apps/StatefulSet', { observedGeneration: 2, replicas: 1, readyReplicas: 1 }, 'pending'],
  ['apps/StatefulSet', { observedGeneration: 2, replicas: 1, readyReplicas: 1, updatedReplicas: 1 }, 'met'],
  [
    'apps/StatefulSet',
    {
      observedGeneration: 2,
      replicas: 1,
      readyReplicas: 1,
      updatedReplicas: 1,
      currentRevision: 'a',
      updateRevision: 'b',
    },
    'pending',
  ],
  ['apps/DaemonSet', { desiredNumberScheduled: 0 }, 'pending'],
  [
    'apps/Deployment',
    { observedGeneration: 2, conditions: [{ type: 'Progressing', reason: 'ProgressDeadlineExceeded' }] },
    'failed',
  ],
  [
    'apps/Deployment',
    { observedGeneration: 1, conditions: [{ type: 'Progressing', reason: 'ProgressDeadlineExceeded' }] },
    'pending',
  ],
  ['/Pod', { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] }, 'met'],
  ['/Pod', { phase: 'Running', containerStatuses: [{ state: { waiting: { reason: 'CrashLoopBackOff' } } }] }, 'failed'],
  ['/Pod', { initContainerStatuses: [{ state: { waiting: { reason: 'CrashLoopBackOff' } } }] }, 'failed'],
  ['/PersistentVolumeClaim', { phase: 'Pending' }, 'pending'],
  ['example.com/Any', {}, 'met'],
  ['example.com/Any', { conditions: [{ type: 'Ready', status: 'Unknown' }] }, 'pending'],
  ['example.com/Any', { conditions: [{ type: 'Stalled', status: 'True' }] }, 'failed'],
])('the readiness of %s with status %j is %s', (type, status, state) => {
  const [group, kind] = type.split('/');
  expect(
    readinessOf({ apiVersion: group ? `${group}/v1` : 'v1', kind, metadata: { generation: 2 }, status } as any).state,
  ).toBe(state);
});

test('the fake waiter records requests and can be told to fail', async () => {
  const waiter = new FakeWaiter();
  expect(await waiter.wait({ resources: new Set([configMap('a')]) })).toMatchObject([
    { state: 'met', resource: { name: 'a' } },
  ]);
  await expect(waiter.failWith(new Error('told to')).wait({ resources: [] })).rejects.toThrow('told to');
  expect(waiter.requests).toEqual([{ resources: [configMap('a')] }, { resources: [] }]);
});
