import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseListLazily } from '../../src/k8s/dynamic/field-sets.ts';
import { configMap, crdOf, useCluster } from './support.ts';

const cluster = useCluster();

const awkward = fc.string({ unit: fc.constantFrom('a', '"', '\\', '{', '}', '},{', '}]', ',"manager"', 'é') });
const { fieldSet } = fc.letrec((tie) => ({
  fieldSet: fc.oneof(
    { maxDepth: 3 },
    fc.constant({}),
    fc.dictionary(
      fc.oneof(
        fc.constant('.'),
        awkward.map((name) => `f:${name}`),
        awkward.map((name) => `k:${JSON.stringify({ name })}`),
      ),
      tie('fieldSet'),
      { maxKeys: 3 },
    ),
  ),
}));
/** As the server writes it for a built-in kind, for a subresource, for a custom kind, and with a field yet to come. */
const entry = fc
  .tuple(fieldSet, fc.constantFrom({}, { subresource: 'status' }, { manager: 'late' }, { future: {} }))
  .map(([fieldsV1, rest]) => ({ apiVersion: 'v1', fieldsType: 'FieldsV1', fieldsV1, ...rest }));
const metadata = fc.record({ managedFields: fc.array(entry, { maxLength: 3 }) }, { requiredKeys: [] });
const spec = fc.oneof(
  { weight: 6, arbitrary: awkward },
  { weight: 1, arbitrary: fc.record({ metadata }) },
  { weight: 1, arbitrary: entry.map((embedded) => JSON.stringify([embedded])) },
  { weight: 1, arbitrary: entry.map((embedded) => [{ deeper: { still: embedded } }]) },
);

test('a list reads the same with its field sets deferred, whatever its objects embed', () => {
  const lists = fc.record({ items: fc.array(fc.record({ metadata, spec }), { maxLength: 4 }) });
  const readsTheSame = fc.property(lists, (list) => {
    const text = JSON.stringify(list);
    expect(JSON.stringify(parseListLazily(text))).toBe(text);
  });
  fc.assert(readsTheSame, { seed: 1, numRuns: 1000 });
});

test('an answer that is no list is parsed as it is, or refused', () => {
  expect(parseListLazily('{"items":[null,7]}')).toEqual({ items: [null, 7] });
  expect(() => parseListLazily('<html>')).toThrow('is not JSON');
});

test("a real server's field sets are all deferred, of built-in and of custom kinds", async () => {
  await cluster.clients.crd().ensure(crdOf('Widget', {}));
  const [maps, widgets] = [await cluster.fresh(), await cluster.fresh('widgets')];
  await maps.create(configMap('a', { b: 'c' }));
  await maps.patch('a', { data: { d: 'e' } }, { fieldManager: 'other' });
  await widgets.create({ apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'a' }, spec: {} });
  await widgets.patch('a', { status: { ready: true } }, { subresource: 'status' });
  for (const client of [maps, widgets]) {
    const { items } = await client.list({ lazyFieldSets: true });
    const isDeferred = (entry: object) => 'get' in Object.getOwnPropertyDescriptor(entry, 'fieldsV1')!;
    expect(items[0].metadata.managedFields.map(isDeferred)).toEqual([true, true]);
    expect(items).toEqual((await client.list()).items);
  }
});
