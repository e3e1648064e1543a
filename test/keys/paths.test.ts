import { any, collection, decodeSegment, defineCollection, encodeSegment, filter, key, Kind } from 'annals';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import * as z from 'zod';
import { AnnalsError } from '../../src/errors/index.ts';
import { builtInDefinitions } from '../../src/keys/built-in.ts';
import { matchesPattern, parsePath } from '../../src/keys/path.ts';

const seeded = { seed: 20_261_225, numRuns: 1000 };
const awkward = fc.string({ unit: fc.constantFrom(...'a/.*~%2EF-: \0é'.split(''), '😀'), minLength: 1, maxLength: 6 });
const segment = fc.oneof(awkward, fc.string({ unit: 'binary', minLength: 1, maxLength: 20 }));
const fourSegments = fc.tuple(segment, segment, segment, segment);

function matches(selection: { path: string }, record: { path: string }) {
  return matchesPattern(parsePath(selection.path), record.path);
}

describe('any well-formed strings', () => {
  test('round-trip through a path, and through a URL', () => {
    fc.assert(
      fc.property(fourSegments, (segments) => {
        const { path } = key.pod(...segments);
        expect(path).toMatch(/^pod(\/[\w.:~-]+){4}$/);
        expect(collection.pod.parse(path).segments).toEqual(segments);
        expect(new URL(`http://localhost/v1/kv/${path}`).pathname).toBe(`/v1/kv/${path}`);
      }),
      seeded,
    );
  });

  test('are matched by a filter exactly when its segments are theirs', () => {
    const sibling = (name: string) =>
      fc.oneof(
        fc.constant(name),
        segment,
        segment.map((more) => name + more),
      );
    const pairs = fourSegments.chain((own) => fc.tuple(fc.constant(own), fc.tuple(...own.map(sibling))));
    fc.assert(
      fc.property(pairs, fc.integer({ min: 0, max: 4 }), fc.nat(4), ([own, other], length, wild) => {
        const leading = own.slice(0, length).map((name, index) => (index === wild ? any : name));
        const expected = leading.every((name, index) => name === any || name === other[index]);
        const selection = collection.pod.filter(...(leading as []));
        expect(matches(selection, key.pod(...own))).toBe(true);
        expect(matches(selection, key.pod(...(other as typeof own)))).toBe(expected);
      }),
      seeded,
    );
  });
});

test.for([
  ['a/b', 'a~2Fb'],
  ['..', '~2E~2E'],
  ['*', '~2A'],
  ['~', '~7E'],
  ['é', '~C3~A9'],
  ['\uFEFF', '~EF~BB~BF'],
  ['host.example:80_a-b', 'host.example:80_a-b'],
])('%j is written %s', ([name, written]) => {
  expect(encodeSegment(name!)).toBe(written);
  expect(decodeSegment(written!)).toBe(name);
});

test.for(['/pod', 'pod//a', 'pod/a*', 'pod/..', 'pod/~zz', 'pod/~FF', 'pod/a\nb'])('the path %j is refused', (path) => {
  expect(() => parsePath(path)).toThrow(expect.objectContaining({ code: 'INVALID' }));
});

test('a missing, empty, ill-formed or overlong segment never makes a key or widens a filter', () => {
  for (const bad of [undefined as never, '', '\uD800']) {
    expect(() => key.namespace(bad)).toThrow(AnnalsError);
    expect(() => filter.pod.byService('shop', bad)).toThrow(AnnalsError);
    expect(() => filter.inNamespace(bad)).toThrow(AnnalsError);
  }
  expect(() => key.namespace('é'.repeat(400))).toThrow(expect.objectContaining({ code: 'TOO_LARGE' }));
});

test('the built-in keys, filters and collections print as their paths', () => {
  const { node, ingress, discovery, manifest } = collection;
  const paths = {
    'namespace/a': key.namespace('a'),
    'service/a/b': key.service('a', 'b'),
    'deployment/a/b/c': key.deployment('a', 'b', 'c'),
    'pod/a/b/c/d': key.pod('a', 'b', 'c', 'd'),
    'endpoint/a/b': key.endpoint('a', 'b'),
    'config/a/b': key.config('a', 'b'),
    'secret/a/b': key.secret('a', 'b'),
    'volume/a/b': key.volume('a', 'b'),
    'route/a/b': key.route('a', 'b'),
    'ingress/info/a': key.ingress('a'),
    'discovery/info/a': key.discovery('a'),
    'node/info/a': key.node('a'),
    'subnet/a': key.subnet('a'),
    'manifest/cluster/a': key.manifest('a'),
    'system/a/host:7': key.process('a', 'host', 7),
    'system/a/lead': key.process('a', 'host', 7, true),
    namespace: filter.namespace,
    'service/a': filter.service.byNamespace('a'),
    'config/a': filter.config.byNamespace('a'),
    'endpoint/a': filter.endpoint.byNamespace('a'),
    'route/a': filter.route.byNamespace('a'),
    'secret/a': filter.secret.byNamespace('a'),
    'volume/a': filter.volume.byNamespace('a'),
    'deployment/a': filter.deployment.byNamespace('a'),
    'deployment/a/b': filter.deployment.byService('a', 'b'),
    'pod/a': filter.pod.byNamespace('a'),
    'pod/a/b': filter.pod.byService('a', 'b'),
    'pod/a/b/c': filter.pod.byDeployment('a', 'b', 'c'),
    'node/status': node.status,
    'ingress/status': ingress.status,
    'discovery/status': discovery.status,
    'discovery/instance/a/b': discovery.instances('a').key('b'),
    'manifest/node': manifest.node,
    'manifest/ingress': manifest.ingress,
    'manifest/subnet': manifest.subnet,
    'manifest/secret': manifest.secret,
    'manifest/endpoint': manifest.endpoint,
    'manifest/pod/a/b': manifest.pod('a').key('b'),
    'manifest/volume/a': manifest.volume('a'),
    'manifest/route/a': manifest.route('a'),
  };
  expect(Object.values(paths).map(String)).toEqual(Object.keys(paths));
  for (const kind of Object.values(Kind)) expect(JSON.stringify(collection[kind])).toBe(`"${kind}"`);
});

test('no built-in root lies under another', () => {
  const roots = builtInDefinitions.map(({ root }) => `${root}/`);
  expect(roots.filter((root) => roots.filter((other) => root.startsWith(other)).length > 1)).toEqual([]);
});

test('a built-in schema checks what it knows and keeps the rest', () => {
  const { schema } = collection.pod.definition;
  const pod = { metadata: { name: 'a', new: 1 }, spec: { containers: [{ name: 'c', new: 2 }] }, new: 3 };
  expect(schema.parse(pod)).toEqual(pod);
  expect(schema.safeParse({ ...pod, status: { phase: 1 } }).success).toBe(false);
});

test.for([
  ['a name', 'my flags', { segments: ['name'] }],
  ['segments', 'flag', { segments: ['name', 'name'] }],
  ['a version', 'flag', { segments: ['name'], version: 0 }],
  ['an upgrade', 'flag', { segments: ['name'], upgrades: { 2: String } }],
] as const)('defineCollection refuses %s that cannot work', ([, root, options]) => {
  expect(() => defineCollection(root, { ...options, schema: z.unknown() })).toThrow(/Cannot define the collection/);
});
