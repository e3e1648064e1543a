import { readFileSync } from 'node:fs';
import {
  BreakingChangeError,
  conditionWait,
  createWaiter,
  defineCustomResource,
  NoResourceAvailableError,
  readinessWait,
  Resource,
  ResourcePool,
  ResourcesConfig,
} from 'annals/k8s';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { z } from 'zod';
import { startScript } from '../support/cli.ts';
import { hasSamples, sample } from '../support/samples.ts';
import { crdOf, failure, times, useCluster } from './support.ts';

const cluster = useCluster();
const text = { type: 'string' };
const instance = (kind: string, name: string, spec: object) => ({
  apiVersion: 'example.com/v1',
  kind,
  metadata: { name },
  spec,
});

describe.concurrent('the ensurer', () => {
  test('replicas ensure at once, one of them writes, and the kind is usable straight away', async () => {
    const race = async (properties: any) =>
      (await Promise.all(times(5, () => cluster.clients.crd().ensure(crdOf('Racer', { properties })))))
        .map(({ verb }) => verb)
        .filter((verb) => verb !== 'unchanged');
    expect(await race({ a: text })).toEqual(['created']);
    await cluster.clients
      .dynamic()
      .resource('racer')
      .create(instance('Racer', 'r', { a: 'x' }));
    expect(await race({ a: text })).toEqual([]);
    const b = { type: 'string', default: 'x', enum: ['x'], 'x-kubernetes-validations': [{ rule: 'size(self) > 0' }] };
    expect(await race({ a: text, b })).toEqual(['patched']);
    const { spec } = await cluster.clients.crd().get('racers.example.com');
    expect(spec.versions[0].schema?.openAPIV3Schema?.properties?.spec.properties?.b).toEqual(b);
  });

  test('a pattern that a stored object fails is refused before any write, naming the object', async () => {
    const crds = cluster.clients.crd();
    const { crd } = await crds.ensure(crdOf('Strict', { properties: { a: text, gone: text } }));
    const objects = cluster.clients.dynamic().resource('stricts');
    await objects.create(instance('Strict', 'fits', { a: 'abc' }));
    await objects.create(instance('Strict', 'misfit', { a: 'ABC', gone: 'x' }));
    const next = crdOf('Strict', { properties: { a: { ...text, pattern: '^[a-z]+$' } } });
    const error = await failure(crds.ensure(next));
    expect(error).toBeInstanceOf(BreakingChangeError);
    expect(error).toMatchObject({
      code: 'REFUSED',
      changes: [{ path: 'spec.a' }, { path: 'spec.gone' }],
      rejectedCount: 1,
    });
    expect(error.message).toContain('default/misfit (v1): spec.a does not match ^[a-z]+$; spec.gone would be dropped');
    expect((await crds.check(next, { allowBreakingChanges: true })).verb).toBe('patched');
    expect((await crds.get('stricts.example.com')).metadata.generation).toBe(crd.metadata.generation);
    expect((await crds.ensure(next, { allowBreakingChanges: true })).crd.metadata.generation).toBe(2);
  });

  test('a refusal warns that stored objects were not checked against a new validation rule', async () => {
    const crds = cluster.clients.crd();
    const ruled = { ...text, 'x-kubernetes-validations': [{ rule: 'size(self) > 0' }] };
    const refusal = (properties: any) => failure(crds.ensure(crdOf('Ruled', { properties })));
    await crds.ensure(crdOf('Ruled', { properties: { a: ruled, b: text } }));
    const { message, changes } = await refusal({ a: ruled, b: ruled });
    expect(message).toContain('not checked against validation rules in CEL');
    expect(changes).toEqual([{ version: 'v1', path: 'spec.b', breaking: true, reason: expect.any(String) }]);
    expect((await refusal({ a: ruled })).message).not.toContain('CEL');
  });

  test('the objects that a refusal names are those that the server then rejects', async () => {
    const cases: Record<string, [schema: any, good: unknown, bad: unknown]> = {
      enum: [{ ...text, enum: ['a'] }, 'a', 'b'],
      length: [{ ...text, maxLength: 1 }, '😀', 'ab'],
      pattern: [{ ...text, pattern: '(?i)^a$' }, 'A', 'b'],
      format: [{ ...text, format: 'date-time' }, '2030-01-01T00:00:00Z', 'soon'],
      bound: [{ type: 'number', minimum: 1, exclusiveMinimum: true }, 1.5, 1],
      type: [{ type: 'integer' }, 2, 2.5],
      set: [{ type: 'array', items: text, 'x-kubernetes-list-type': 'set' }, ['a', 'b'], ['a', 'a']],
      map: [{ type: 'object', additionalProperties: { type: 'boolean' } }, { a: true }, { a: 1 }],
      required: [
        { type: 'object', required: ['a', 'b'], properties: { a: text, b: { ...text, default: '' } } },
        { a: '' },
        {},
      ],
      either: [
        { type: 'object', properties: { a: text, b: text }, oneOf: [{ required: ['a'] }, { required: ['b'] }] },
        { a: '' },
        { a: '', b: '' },
      ],
    };
    const crds = cluster.clients.crd();
    await crds.ensure(crdOf('Loose', { 'x-kubernetes-preserve-unknown-fields': true }));
    const specs = Object.entries(cases).flatMap(
      ([field, [, good, bad]]) =>
        [
          [`good-${field}`, { [field]: good }],
          [`bad-${field}`, { [field]: bad }],
        ] as const,
    );
    await Promise.all(
      specs.map(([name, spec]) =>
        cluster.clients
          .dynamic()
          .resource('looses')
          .create(instance('Loose', name, spec)),
      ),
    );
    const properties = Object.fromEntries(Object.entries(cases).map(([field, [schema]]) => [field, schema]));
    const { rejected } = await failure(crds.ensure(crdOf('Loose', { properties })));
    await crds.ensure(crdOf('Tight', { properties }));
    const tights = cluster.clients.dynamic().resource('tights');
    const refused = await Promise.all(
      specs.map(([name, spec]) =>
        tights.create(instance('Tight', name, spec)).then(
          () => [],
          () => [name],
        ),
      ),
    );
    expect(refused.flat()).toEqual(Object.keys(cases).map((field) => `bad-${field}`));
    expect(rejected.map(({ name }: any) => name)).toEqual(refused.flat().toSorted());
  });

  test('a version that is still stored cannot be removed', async () => {
    const crds = cluster.clients.crd();
    await crds.ensure(crdOf('Aging', {}, ['v1beta1', 'v1']));
    await crds.ensure(crdOf('Aging', {}, ['v1', 'v1beta1']));
    await expect(crds.ensure(crdOf('Aging', {}))).rejects.toThrow(/v1beta1.*may be stored/);
    await expect(crds.ensure(crdOf('Aging', {}), { allowBreakingChanges: true })).rejects.toThrow(
      /v1beta1.*storedVersions/,
    );
    expect((await crds.get('agings.example.com')).spec.versions).toHaveLength(2);
  });

  test('empty values that the server leaves out are no change, while a new label is one', async () => {
    const crd = crdOf('Sparse', { required: [], properties: { a: { ...text, pattern: '', nullable: false } } });
    crd.spec.versions[0].additionalPrinterColumns = [{ name: 'A', type: 'string', jsonPath: '.spec.a', priority: 0 }];
    await cluster.clients.crd().ensure(crd);
    expect(await cluster.clients.crd().ensure(crd)).toMatchObject({ verb: 'unchanged', changes: [] });
    crd.metadata.labels = { marked: '' };
    expect(await cluster.clients.crd().ensure(crd)).toMatchObject({ verb: 'patched', crd: { metadata: crd.metadata } });
  });

  test('a clash of names is reported, not waited out', async () => {
    await cluster.clients.crd().ensure(crdOf('First', {}));
    const second = crdOf('Second', {});
    second.spec.names.kind = 'First';
    await expect(cluster.clients.crd().ensure(second)).rejects.toMatchObject({ code: 'CONFLICT' });
  });

  test("delete spares another owner's CRD and one in use, and otherwise waits until it is gone", async () => {
    const crds = cluster.clients.crd({ owner: 'us' });
    const name = 'doomeds.example.com';
    await crds.ensure(crdOf('Doomed', {}));
    await cluster.clients
      .dynamic()
      .resource('doomeds')
      .create(instance('Doomed', 'precious', {}));
    await expect(cluster.clients.crd({ owner: 'them' }).delete(name, { force: true })).rejects.toThrow(
      'belongs to "us"',
    );
    await expect(crds.delete(name)).rejects.toThrow('precious');
    await crds.delete(name, { force: true });
    await expect(crds.get(name)).rejects.toMatchObject({ code: 'NOT_FOUND' });
    await crds.delete(name);
  });

  test.skipIf(!hasSamples)(
    'of two real upgrades, the compatible one is applied and the breaking one refused',
    async () => {
      const ensure = (version: string) =>
        cluster.clients.crd().ensure(parse(readFileSync(sample(`crd/gitrepositories-v${version}.yaml`), 'utf8')));
      await ensure('1.5.0');
      expect((await ensure('1.6.0')).changes.map(({ path }) => path)).toEqual([
        'spec.sparseCheckout',
        'status.observedSparseCheckout',
      ]);
      expect((await ensure('1.6.0')).verb).toBe('unchanged');
      const { changes } = await failure(ensure('1.7.0'));
      expect(changes.map(({ version, path }: any) => `${version} ${path}`)).toEqual([
        'v1 status.artifact.digest',
        'v1 status.includedArtifacts[].digest',
        'v1beta1 spec.versions[v1beta1]',
        'v1beta2 status.artifact.digest',
        'v1beta2 status.includedArtifacts[].digest',
      ]);
    },
  );
});

describe.concurrent('typed resources', () => {
  test('the server accepts every expressible construct, and values come back whole', async () => {
    const spec = z.strictObject({
      size: z.int().positive().default(1),
      note: z.string().nullable(),
      mode: z.union([z.literal('a'), z.literal('b')]),
      port: z.union([z.int(), z.string()]),
      at: z.iso.datetime(),
      mail: z.email(),
      id: z.uuid().optional(),
      host: z.hostname().optional(),
      code: z
        .string()
        .regex(/^[\u0061-z]+$/)
        .startsWith('a')
        .meta({ id: 'code', examples: ['a'] }),
      tags: z.array(z.unknown()).readonly(),
      limits: z.record(z.string(), z.number()),
      loose: z.looseObject({ known: z.boolean() }),
      free: z.record(z.string(), z.unknown()),
    });
    const Full = defineCustomResource({ group: 'example.com', kind: 'Full', names: { plural: 'fulls' }, spec });
    const fulls = await Full.install(cluster.clients);
    const deep = { a: { b: [1] } };
    const value = {
      note: null,
      mode: 'a',
      port: 'http',
      at: '2030-01-02T03:04:05Z',
      mail: 'a@example.com',
      code: 'ab',
      tags: [deep],
      limits: { cpu: 0.5 },
      loose: { known: true, deep },
      free: deep,
    } as const;
    expect((await fulls.create(fulls.newObject('one', value))).spec).toEqual({ ...value, size: 1 });
    expect((await cluster.clients.crd().ensure(Full.crd)).verb).toBe('unchanged');
    await expect(fulls.resource.patch('one', { spec: { code: 'b' } })).rejects.toMatchObject({ statusCode: 422 });
  });

  test('the client creates, updates, lists, watches and deletes', async () => {
    const spec = z.object({ size: z.int().refine((size) => size !== 13, 'unlucky') });
    const Box = defineCustomResource({
      group: 'example.com',
      kind: 'Box',
      names: { plural: 'boxes' },
      spec,
      status: z.object({ seen: z.int() }),
    });
    const boxes = await Box.install(cluster.clients);
    const first = await boxes.create(boxes.newObject({ name: 'a', labels: { keep: 'me' } }, { size: 1 }));
    await expect(boxes.create(boxes.newObject('a', { size: 1 }))).rejects.toMatchObject({ code: 'ALREADY_EXISTS' });
    await expect(boxes.update({ ...first, spec: { size: 13 } })).rejects.toThrow('spec.size: unlucky');
    await expect(boxes.update(boxes.newObject('absent', { size: 1 }))).rejects.toMatchObject({ code: 'NOT_FOUND' });
    await boxes.update(boxes.fromItem({ ...boxes.toItem(first), spec: { size: 2 } }, first));
    await expect(boxes.update(first)).rejects.toMatchObject({ code: 'CONFLICT' });
    await Promise.all(times(20, () => boxes.updateStatus(first, ({ status }) => ({ seen: (status?.seen ?? 0) + 1 }))));
    const list = await boxes.list({ labelSelector: { keep: 'me' } });
    expect(list.kind).toBe('BoxList');
    expect(list.items.map((box) => boxes.toItem(box))).toEqual([
      { name: 'a', spec: { size: 2 }, status: { seen: 20 } },
    ]);
    await boxes.delete('a');
    const seen = [];
    for await (const event of boxes.watch(list.metadata)) if (seen.push(event.type) && event.type === 'deleted') break;
    expect(seen.at(-1)).toBe('deleted');
    expect(seen).not.toContain('listing');
    await expect(boxes.delete('a')).rejects.toMatchObject({ code: 'NOT_FOUND' });
    expect(() => boxes.newCollection([{ ...first, kind: 'Crate' }])).toThrow('not example.com/v1 Crate');
  });

  test('Ready left over from the previous generation does not end a wait', async ({ expect }) => {
    await cluster.clients.crd().ensure(crdOf('Slow', { properties: { a: text } }));
    const slows = cluster.clients.dynamic().resource('slows');
    const ready = (observedGeneration: number) =>
      slows.patch(
        's',
        { status: { conditions: [{ type: 'Ready', status: 'True', observedGeneration }] } },
        { subresource: 'status' },
      );
    const resources = [await slows.create(instance('Slow', 's', { a: '1' }))];
    await ready(1);
    await slows.patch('s', { spec: { a: '2' } });
    const details: string[] = [];
    const waits = [readinessWait(), conditionWait('ready')].map((condition) =>
      createWaiter(cluster.clients).wait({ resources, condition, onProgress: ({ detail }) => details.push(detail) }),
    );
    await expect.poll(() => details).toEqual(times(2, () => 'its status is of generation 1, not yet 2'));
    await ready(2);
    expect((await Promise.all(waits)).flat().map(({ state }) => state)).toEqual(['met', 'met']);
  });

  test('the example operator keeps a ConfigMap for each Greeting', async () => {
    const env = { KUBECONFIG: cluster.plane.kubeconfig };
    await using operator = startScript(new URL('../../examples/operator.ts', import.meta.url), [], { env });
    await operator.waitForLine('Watching Greetings.');
    const dynamic = cluster.clients.dynamic();
    for (const to of ['world', 'again']) {
      const { object } = await dynamic.resource('greetings').apply(instance('Greeting', 'g', { to }));
      await createWaiter(dynamic).wait({ resources: [object], condition: conditionWait('Ready') });
      expect(await dynamic.resource('cm').get('greeting-g')).toMatchObject({
        data: { text: `Hello, ${to}!` },
        metadata: { ownerReferences: [{ uid: object.metadata.uid }] },
      });
    }
    expect(await operator.stop()).toMatchObject({ code: 0 });
  });
});

describe('the pool', () => {
  async function poolOf(count: number) {
    const pool = await ResourcePool.install(cluster.clients, { namespace: (await cluster.fresh()).namespace });
    await Promise.all(times(count, (index) => pool.resources.create(Resource.newObject(`r${index}`, { type: 'vm' }))));
    return pool;
  }

  test('fifty racing acquirers never share a resource, and none is left idle', async () => {
    const pool = await poolOf(30);
    const results = await Promise.all(
      times(50, (index) => pool.acquire({ type: 'vm', owner: `o${index}`, timeout: 80_000 }).catch((error) => error)),
    );
    const won = results.filter((result) => !(result instanceof NoResourceAvailableError));
    const { items } = await pool.resources.list();
    expect(won.map(({ name, owner }) => `${name} ${owner}`).toSorted()).toEqual(
      items.map(({ metadata, status }) => `${metadata.name} ${status?.owner}`),
    );
  });

  test('heartbeats, release and reset respect the owner and the token', async () => {
    const pool = await poolOf(2);
    await expect(pool.acquire({ type: 'gpu', owner: 'a' })).rejects.toMatchObject({ code: 'NOT_FOUND' });
    await expect(pool.acquire({ type: 'vm', owner: '' })).rejects.toMatchObject({ code: 'INVALID' });
    const held = await pool.acquire({ type: 'vm', owner: 'a' });
    await pool.update(held, { userData: { x: '1', y: '2' } });
    expect((await pool.update(held, { userData: { x: '' } })).userData).toEqual({ y: '2' });
    await expect(pool.update({ ...held, state: 'cleaning' })).rejects.toMatchObject({ code: 'CONFLICT' });
    await expect(pool.release({ ...held, owner: 'b' })).rejects.toMatchObject({ code: 'FENCED' });
    expect(await pool.reset({ type: 'vm' })).toEqual({});
    expect(await pool.reset({ type: 'vm', expiry: 0, destination: 'free' })).toEqual({ r0: 'a' });
    expect((await pool.acquire({ type: 'vm', owner: 'b' })).name).toBe('r1');
    await expect(pool.acquireByState({ names: ['r0', 'r1'], owner: 'c' })).rejects.toThrow('r1 is owned');
    const again = await pool.acquire({ type: 'vm', owner: 'a' });
    await expect(pool.update(held)).rejects.toMatchObject({ code: 'FENCED' });
    expect(await pool.release(again)).toMatchObject({ name: 'r0', state: 'dirty', owner: '' });
  });

  test('requests with an ID are served in order of arrival, ahead of those without', async () => {
    const pool = await poolOf(1);
    const ask = (requestId?: string) => pool.acquire({ type: 'vm', owner: requestId ?? 'anyone', requestId });
    const held = await ask();
    for (const id of ['early', 'late']) await expect(ask(id)).rejects.toThrow(NoResourceAvailableError);
    await pool.release(held, { destination: 'free' });
    for (const id of [undefined, 'late']) await expect(ask(id)).rejects.toThrow(NoResourceAvailableError);
    await pool.release(await ask('early'), { destination: 'free' });
    expect((await ask('late')).owner).toBe('late');
  });

  test('a check of needs finds shortages and cycles', async () => {
    const pool = await poolOf(2);
    const config = (name: string, needs: Record<string, number>) =>
      ResourcesConfig.newObject(name, { config: { type: 'builder' }, needs });
    await pool.configs.create(config('lab', { vm: 2 }));
    expect(await pool.checkNeeds()).toEqual([]);
    expect(await pool.checkNeeds(config('farm', { vm: 1 }))).toMatchObject([{ type: 'vm', needed: 3, available: 2 }]);
    expect(await pool.checkNeeds(config('vm', { lab: 1 }))).toContainEqual(
      expect.objectContaining({ types: ['lab', 'vm', 'lab'] }),
    );
  });
});
