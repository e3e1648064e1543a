import fc from 'fast-check';
import { loadAll } from 'js-yaml';
import { expect } from 'vitest';
import { reconcile } from '../../../src/sync/index.ts';
import { hasSamples, readSample } from '../../support/samples.ts';
import { configMap, deployment, namespaceNamed, service, yaml } from './fixtures.ts';
import { clients, cluster, test } from './world.ts';

// Takes manifests through random edits, applies each version with kubectl and with Annals, and compares the objects.

const SEED = Number(process.env.ANNALS_SEED ?? 19);
const [ROUNDS, EDITS_A_ROUND] = [6, 24];

/** Sets a field to one of some values. `undefined` among them removes it. */
function choose(holder, field: string, values: unknown[], roll: number) {
  const value = values[roll % values.length];
  if (value === undefined) delete holder[field];
  else holder[field] = structuredClone(value);
}

/** Adds an item to a list, or removes the one of that name. */
function toggle(holder, field: string, item) {
  const others = (holder[field] ?? []).filter(({ name }) => name !== item.name);
  const items = others.length < (holder[field]?.length ?? 0) ? others : [...others, item];
  choose(holder, field, [items.length > 0 ? items : undefined], 0);
}

const podOf = (object) => object.spec.template.spec;
const containerOf = (object) => podOf(object).containers[0];
const WORKLOADS = ['Deployment', 'StatefulSet'];
const rolling = { type: 'RollingUpdate', rollingUpdate: { maxSurge: 2 } };

const EDITS: [kinds: string[] | 'any', edit: (object, roll: number) => void][] = [
  ['any', (object, roll) => choose((object.metadata.labels ??= {}), 'edited', ['a', 'b', undefined], roll)],
  ['any', (object, roll) => choose((object.metadata.annotations ??= {}), 'note', ['x', '', undefined], roll)],
  [['ConfigMap'], (object, roll) => choose(object.data, `key${roll % 2}`, ['1', 'two\nlines', undefined], roll)],
  [WORKLOADS, (object, roll) => choose(object.spec, 'replicas', [0, 3, undefined], roll)],
  [WORKLOADS, (object, roll) => choose(containerOf(object), 'image', ['app:1', 'app:2'], roll)],
  [WORKLOADS, (object, roll) => choose(containerOf(object), 'args', [['-v'], ['-q', '-v'], undefined], roll)],
  [WORKLOADS, (object, roll) => toggle(containerOf(object), 'env', { name: `V${roll % 3}`, value: String(roll) })],
  [WORKLOADS, (object) => toggle(containerOf(object), 'ports', { name: 'extra', containerPort: 9999 })],
  [WORKLOADS, (object) => toggle(podOf(object), 'containers', { name: 'sidecar', image: 'side:1' })],
  [
    WORKLOADS,
    (object, roll) =>
      choose(
        containerOf(object),
        'resources',
        [{ limits: { memory: '1024Mi' } }, { requests: { cpu: 0.5 } }, undefined],
        roll,
      ),
  ],
  [
    WORKLOADS,
    (object, roll) =>
      choose(
        containerOf(object),
        'startupProbe',
        [{ tcpSocket: { port: 80 } }, { httpGet: { port: 80 } }, undefined],
        roll,
      ),
  ],
  [
    WORKLOADS,
    (object, roll) => choose(podOf(object), 'nodeSelector', [{ disk: 'ssd' }, { zone: 'a' }, undefined], roll),
  ],
  [
    WORKLOADS,
    (object, roll) => {
      const others = (podOf(object).volumes ?? []).filter(({ name }) => name !== 'extra');
      const source = [{}, { configMap: { name: 'a' } }, { secret: { secretName: 'b' } }][roll % 3];
      podOf(object).volumes = [...others, { name: 'extra', ...source }];
    },
  ],
  [['Deployment'], (object, roll) => choose(object.spec, 'strategy', [{ type: 'Recreate' }, rolling, undefined], roll)],
  [
    ['Service'],
    (object, roll) =>
      object.spec.clusterIP || choose(object.spec, 'type', ['NodePort', 'LoadBalancer', undefined], roll),
  ],
  [['Service'], (object, roll) => choose(object.spec, 'sessionAffinity', ['ClientIP', undefined], roll)],
  [
    ['Service'],
    (object) => {
      object.spec.ports[0].name ??= 'first';
      toggle(object.spec, 'ports', { name: 'extra', port: 9999 });
    },
  ],
];

/** An object without what each tool notes for itself, and what the cluster assigns. */
function comparable({ metadata: { name, labels = {}, annotations = {} }, status: _status, ...rest }) {
  const own = Object.entries(annotations).filter(([key]) => !/last-applied|^release\.annals/.test(key));
  const text = JSON.stringify({ ...rest, name, labels, annotations: Object.fromEntries(own) }, (field, value) =>
    /^(clusterIPs?|nodePort)$/.test(field) ? 'assigned' : value,
  );
  return JSON.parse(text);
}

const INPUTS = [
  'a small application',
  ...(hasSamples ? ['guestbook-all-in-one', 'cockroachdb-statefulset', 'online-boutique'] : []),
];

test.for(INPUTS)(
  'after random edits of %s, the objects are those that kubectl makes',
  { timeout: 300_000 },
  async (input, { world }) => {
    const objects: any[] =
      input === INPUTS[0]
        ? [deployment(), service('web'), configMap('settings')]
        : loadAll(await readSample(input)).filter(Boolean);
    const [ours, theirs] = [world.namespace, `${world.namespace}-kubectl`];
    await clients.dynamic().resource('ns').create(namespaceNamed(theirs));
    const kinds = [...new Set(objects.map(({ kind }) => kind))];
    const objectsIn = async (namespace: string) =>
      (await Promise.all(kinds.map((kind) => clients.dynamic().resource<any>(kind, namespace).list()))).flatMap(
        ({ items }) => items.map(comparable),
      );
    const rolls = fc.sample(fc.noBias(fc.nat(9999)), {
      seed: SEED + INPUTS.indexOf(input),
      numRuns: ROUNDS * EDITS_A_ROUND * 3,
    });

    for (let round = 0; round <= ROUNDS; round++) {
      for (let edits = 0; round > 0 && edits < Math.min(EDITS_A_ROUND, 3 * objects.length); edits++) {
        const object = objects[rolls.pop()! % objects.length];
        const fitting = EDITS.filter(([wanted]) => wanted === 'any' || wanted.includes(object.kind));
        fitting[rolls.pop()! % fitting.length]![1](object, rolls.pop()!);
      }
      const text = yaml(...objects);
      // The first version of the small application is left to kubectl on both sides, so that the set takes over from it.
      if (round === 0 && input === INPUTS[0]) await cluster.kubectl(['apply', '-n', ours, '-f', '-'], { input: text });
      else expect((await world.send(text)).objects.filter(({ error }) => error)).toEqual([]);
      await cluster.kubectl(['apply', '-n', theirs, '-f', '-'], { input: text });
      expect(await objectsIn(ours), `round ${round} of seed ${SEED}`).toEqual(await objectsIn(theirs));
    }
    expect(await reconcile(world.registry, clients)).toMatchObject({ ok: true });
  },
);
