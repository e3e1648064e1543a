import { startControlPlane } from 'annals/testing';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compileQuery } from '../../src/query/index.ts';
import { parseQuantity } from '../../src/query/quantity.ts';

const holds = (found: unknown, condition: string) => compileQuery({ where: `x${condition}` })!({ x: found });

test.for<[unknown, string, boolean]>([
  ['2Gi', '>512Mi', true],
  ['64Mi', '>512Mi', false],
  ['1G', '<1Gi', true],
  ['2', '>500m', true],
  [2, '>500m', true],
  ['250m', '<1', true],
  ['10', '>9', true],
  ['1Gi', '=1024Mi', true],
  ['1Gi', '!=1024Mi', false],
  ['500m', '=0.5', true],
  ['129e6', '=129M', true],
  [1_073_741_824, '=1Gi', true],
  [2n ** 60n + 1n, '>1Ei', true],
  ['1.10', '=1.1', false],
  ['007', '=7', false],
  ['1e3', '=1000', false],
  ['1Gi', '="1024Mi"', false],
  ['10', '>"9"', false],
  ['unlimited', '>512Mi', false],
  ['unlimited', '!=512Mi', true],
  ['2026-03-01T10:00:00Z', '>2026', true],
  ['512MB', '=512MB', true],
])('%s meets %s: %s', ([found, condition, expected]) => {
  expect(holds(found, condition)).toBe(expected);
});

test.for(['512MB', '512mi', '512 Mi', '512MiB'])('an order by %s is refused, with the spellings that work', (size) => {
  expect(() => holds('2Gi', `>${size}`)).toThrow('Write 512Mi for powers of 1024, or 512M for');
});

test('the API server accepts and orders quantities alike', async () => {
  const amount = fc.oneof(
    fc.constantFrom('0', '1', '1000', '1024', '0.5', '.5', '5.', '1.024', '0.001', '0.0000000001', '1048576'),
    fc.stringMatching(/^\d{1,7}(\.\d{1,4})?$/),
  );
  const units = [
    '',
    'n',
    'u',
    'm',
    'k',
    'M',
    'G',
    'T',
    'P',
    'E',
    'Ki',
    'Mi',
    'Gi',
    'Ti',
    'Pi',
    'Ei',
    'e3',
    'E-2',
    'e+6',
  ];
  const quantity = fc
    .tuple(fc.constantFrom('', '', '', '+', '-'), amount, fc.constantFrom(...units))
    .map((parts) => parts.join(''));
  const pairs = fc.sample(fc.tuple(quantity, quantity), { seed: 7, numRuns: 600 });
  pairs.push(['9Ei', '9223372036854775807'], ['0.1n', '1n'], ['1.5Gi', '1536Mi']);
  const claims = pairs.map(([a, b]) => ({ a, b, order: Number(holds(a, `>${b}`)) - Number(holds(a, `<${b}`)) }));
  const faulty = ['1K', '1mi', '1GB', '1 Gi', '1e', '1e1.5', '1Gi1', '--1', '1.2.3', '0x10', ' 1', '1_000'];
  for (const text of faulty) expect(parseQuantity(text)).toBeUndefined();

  const text = { type: 'string', maxLength: 40 };
  const list = (items: object, rule: string) => ({
    type: 'array',
    maxItems: 1000,
    items: { ...items, 'x-kubernetes-validations': [{ rule }] },
  });
  const claim = { type: 'object', properties: { a: text, b: text, order: { type: 'integer' } } };
  const properties = {
    claims: list(claim, 'quantity(self.a).compareTo(quantity(self.b)) == self.order'),
    faulty: list(text, '!isQuantity(self)'),
  };
  await using cluster = await startControlPlane({ controllerManager: false, kubeletStandIn: false });
  const create = (object: object) => cluster.kubectl(['create', '-f', '-'], { input: JSON.stringify(object) });
  await create({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: 'checks.example.com' },
    spec: {
      group: 'example.com',
      scope: 'Cluster',
      names: { kind: 'Check', plural: 'checks' },
      versions: [
        { name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object', properties } } },
      ],
    },
  });
  await cluster.kubectl(['wait', '--for=condition=Established', 'crd/checks.example.com']);
  const check = (fields: object) =>
    create({ apiVersion: 'example.com/v1', kind: 'Check', metadata: { generateName: 'check-' }, ...fields });
  await check({ claims, faulty });
  await expect(check({ claims: [{ a: '2Gi', b: '512Mi', order: -1 }] })).rejects.toThrow('failed rule');
});
